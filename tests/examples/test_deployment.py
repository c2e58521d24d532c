"""Drives examples/node/deploy.mjs over HTTP, with real folders and a real crash."""

import json
import signal

import pytest
from examples.node_project import NEEDS_NODE, copy_examples
from harness.http import HttpClient
from harness.issuer import bearer
from harness.processes import NODE, HttpServer, free_port
from harness.protocol import MODERN, error_text_of
from harness.tasks import NO, TAKES_TASKS, YES, Task, task_call

pytestmark = NEEDS_NODE

# The caller may approve other people's deployments, so no scope is what keeps it from its own.
SCOPES = {"dev": ["deploy", "approve"], "lead": ["approve"], "other": ["approve"], "intern": ["deploy"]}


def token_of(subject):
    return f"{subject}-0123456789abcdef0123456789abcdef"


class Deployer(HttpServer):
    def __init__(self, script, root):
        port = free_port()
        tokens = [{"subject": it, "token": f"env:TOKEN_{it}", "scopes": SCOPES[it]} for it in SCOPES]
        env = {"DEPLOY_ROOT": str(root), "DEPLOY_TOKENS": json.dumps(tokens), "PORT": str(port)}
        secrets = {f"TOKEN_{it}": token_of(it) for it in SCOPES}
        super().__init__("node", port=port, arguments=[script], env=env | secrets)

    def command(self, lang, arguments):
        return [NODE, *arguments]


@pytest.fixture
def root(tmp_path):
    site = tmp_path / "our sites/sources/shop"
    (site / "css").mkdir(parents=True)
    (site / "index.html").write_text("first")
    (site / "css/main.css").write_text("p {}")
    return tmp_path / "our sites"


@pytest.fixture
def start(root, tmp_path, own):
    script = copy_examples(tmp_path / "project") / "deploy.mjs"
    return lambda: own(Deployer(script, root))


@pytest.fixture
def sign_in(own):
    def connect(server, subject, revision=MODERN):
        return own(HttpClient(server, revision, bearer(token_of(subject)))).open(TAKES_TASKS)

    return connect


def deploy(client, **arguments):
    task = Task.start(client, "deploy", **{"site": "shop", "approver": "lead"} | arguments)
    task.wait("input_required")
    return task


def test_a_deployment_survives_a_crash_and_only_its_approver_releases_it(start, sign_in, root):
    server = start()
    reason = 'a "fix"\n$(touch x) ../é'
    id = deploy(sign_in(server, "dev"), reason=reason).id
    server.child.kill()
    assert server.wait() == -signal.SIGKILL
    notice = {"taskId": id, "site": "shop", "caller": "dev", "approver": "lead", "reason": reason}
    assert json.loads(server.child.stdout.read()) == notice
    # A second build would publish this.
    (root / "sources/shop/index.html").write_text("never approved")

    server = start()
    own_task, to_approve = Task(sign_in(server, "dev"), id), Task(sign_in(server, "lead"), id)
    question = to_approve.questions()["approval"]["params"]["message"]
    assert question.endswith("dev says: " + json.dumps(reason, ensure_ascii=False))
    own_task.request("update", inputResponses={"approval": YES})
    assert "error" in Task(sign_in(server, "other"), id).request("update", inputResponses={"approval": YES})
    assert own_task.get()["status"] == "input_required"
    assert not (root / "live").exists()

    to_approve.reply(YES)
    outcome = own_task.wait("completed")["result"]["structuredContent"]
    assert (outcome["isLive"], outcome["release"]) == (True, id)
    assert outcome["digest"] in question
    assert (root / "live/shop").resolve() == root / "releases/shop" / id
    assert (root / "live/shop/index.html").read_text() == "first"
    assert (root / "live/shop/css/main.css").read_text() == "p {}"
    server.child.terminate()
    assert (server.wait(), server.child.stdout.read(), server.stderr) == (0, b"", "")


def test_only_an_approved_and_unchanged_release_replaces_the_live_one(start, sign_in, root):
    server = start()
    dev, lead = sign_in(server, "dev"), sign_in(server, "lead")
    tasks = {}
    for text in ("first", "refused", "altered", "second"):
        (root / "sources/shop/index.html").write_text(text)
        tasks[text] = deploy(dev)
    (root / "releases/shop" / tasks["altered"].id / "index.html").write_text("something else")

    def live_after(text, answer):
        Task(lead, tasks[text].id).reply(answer)
        tasks[text].wait("completed")
        return (root / "live/shop/index.html").read_text()

    assert live_after("first", YES) == live_after("refused", NO) == live_after("altered", YES) == "first"
    assert not (root / "releases/shop" / tasks["refused"].id).exists()
    assert "has changed" in error_text_of(tasks["altered"].outcome())
    assert live_after("second", YES) == "second"
    assert [path.name for path in (root / "live").iterdir()] == ["shop"]


def test_the_caller_hears_of_progress(start, sign_in):
    dev = sign_in(start(), "dev", "2025-11-25")
    dev.listen()
    dev.ask(task_call(dev, "deploy", {"site": "shop", "approver": "lead"}, _meta={"progressToken": "p"}))
    report = dev.take(lambda message: message.get("method") == "notifications/progress")["params"]
    assert (report["progress"], report["total"], report["message"]) == (0, 4, "Building")


def test_bad_requests_are_refused(start, sign_in, root):
    server = start()
    dev, lead = sign_in(server, "dev"), sign_in(server, "lead")
    (root / "sources/linked").mkdir()
    (root / "sources/linked/data").symlink_to(root / "tasks.db")
    for site, approver, complaint in [
        ("shop", "dev", "other than yourself"),
        ("shop", "intern", "may not approve"),
        ("blog", "lead", "no site"),
        ("linked", "lead", "not a plain file"),
    ]:
        assert complaint in error_text_of(Task.start(dev, "deploy", site=site, approver=approver).outcome())
    assert "/site" in error_text_of(dev.call("deploy", site="../sources", approver="lead"))
    assert lead.call("deploy", site="shop", approver="other")["error"]["code"] == -32602
    assert HttpClient(server, MODERN).post({"id": 1, "method": "tools/list"}).status == 401
    assert not (root / "live").exists()
