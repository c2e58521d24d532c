"""What each release stored and sealed opens whole, and goes on."""

import json

import pytest
from durability.stores import on_sqlite
from frozen import stored
from harness.processes import ENGINE_ONLY
from harness.protocol import LEGACY, code_of, text_of, tool_call
from harness.rounds import Dialogue, accept, attempt
from harness.tasks import TAKES_TASKS, YES, Task, finished


class Revived:
    """Today's fixture on a copy of a release's store."""

    def __init__(self, held, server, own):
        self.held, self.server, self.own = held, server, own
        self.alice = self.client("alice")

    def client(self, token):
        return self.own(stored.client_of(self.server, token)).open(TAKES_TASKS)

    def task(self, name, token="alice"):
        return Task(self.client(token), self.held["tasks"][name]["state"]["taskId"])

    def steps_run(self, task):
        return [step for verb, name, step in self.server.ledger.entries() if (verb, name) == ("ran", task)]

    def opens(self, name, scope, token="alice"):
        response = self.client(token).call("handle_use", handle=self.held["tokens"][name], scope=scope)
        if not response["result"]["isError"]:
            assert json.loads(text_of(response)) == self.held["value"]
        return not response["result"]["isError"]


@pytest.fixture
def revive(release, lang, store, own, tmp_path):
    def start(alteration=None):
        held = stored.restore(release, store)
        if alteration:
            store.sql(alteration)
        return Revived(held, own(stored.start(lang, held["config"], store, tmp_path)), own)

    return start


def assert_within(then, now):
    """A later release may tell more."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now
            assert_within(value, now[key])
    elif isinstance(then, list):
        for pair in zip(then, now, strict=True):
            assert_within(*pair)
    else:
        assert then == now


def tasks_are_as_they_were(old):
    for name, then in old.held["tasks"].items():
        task = old.task(name)
        assert_within(then, {"state": task.get(), "log": task.log()})
        assert code_of(old.task(name, "namesake").request("get")) == -32602


def only_the_approver_approves(old):
    task = old.task("approval")
    (key,) = task.questions()
    task.request("update", inputResponses={key: YES})
    assert task.get()["status"] == "input_required"
    old.task("approval", "bob").answer({key: YES})
    assert task.text() == "approved"


def a_waiting_task_keeps_its_step(old):
    task = old.task("stepped")
    task.reply(accept(name="Ada"))
    assert task.text() == "stepped:Ada"
    assert old.steps_run("stepped") == [1]


def an_interrupted_task_runs_again(old):
    assert Task(old.alice, old.held["interrupted"]).text() == "interrupted:nobody"
    assert old.steps_run("interrupted") == [1]


def the_session_goes_on(old):
    legacy = old.own(stored.client_of(old.server, "alice", LEGACY))
    legacy.session, legacy.negotiated = old.held["session"], LEGACY
    counted = legacy.post(tool_call("count", {"to": 2}))
    assert counted.status == 200
    assert len(counted.messages()) == 1, "its log level lets no log through"
    assert text_of(Dialogue(legacy, "confirm", {"item": "a"}).go_through(YES)) == "deleted a"


def handles_open_or_stay_refused(old):
    assert not old.opens("live", "files", "namesake")
    assert old.opens("live", "files")
    assert not old.opens("used", "files")
    assert [old.opens("unused", "files") for _ in range(2)] == [True, False]
    assert not old.opens("revoked", "drafts")
    assert old.opens("after_revocation", "drafts")


@ENGINE_ONLY
def test_a_store_opens_whole_and_goes_on(revive):
    old = revive()
    tasks_are_as_they_were(old)
    only_the_approver_approves(old)
    a_waiting_task_keeps_its_step(old)
    an_interrupted_task_runs_again(old)
    the_session_goes_on(old)
    handles_open_or_stay_refused(old)
    assert finished(old.alice).text() == "done"


@on_sqlite
def test_sealed_state_and_handles_open_in_each_language(revive):
    old = revive()
    tokens, answers = old.held["tokens"], {"confirm": YES}
    resumed = attempt(
        old.alice, "confirm", {"item": "café"}, requestState=tokens["confirm"], inputResponses=answers
    )
    assert text_of(resumed) == "deleted café"
    assert old.alice.steps() == 0
    assert text_of(attempt(old.alice, "manual", requestState=tokens["manual"])) == "state=round-1"
    handles_open_or_stay_refused(old)


@ENGINE_ONLY
@on_sqlite
@pytest.mark.parametrize(
    ("alteration", "check"),
    [
        ("UPDATE trunnion_tasks SET payload = CAST('{}' AS BLOB) WHERE phase = 2", tasks_are_as_they_were),
        ("DELETE FROM trunnion_steps", a_waiting_task_keeps_its_step),
        ("DELETE FROM trunnion_steps", an_interrupted_task_runs_again),
        ("DELETE FROM trunnion_sessions", the_session_goes_on),
        ("DELETE FROM trunnion_marks WHERE expires IS NULL", handles_open_or_stay_refused),
        ("DELETE FROM trunnion_marks WHERE expires IS NOT NULL", handles_open_or_stay_refused),
    ],
)
def test_an_altered_row_is_noticed(revive, alteration, check):
    old = revive(alteration)
    with pytest.raises(AssertionError):
        check(old)
