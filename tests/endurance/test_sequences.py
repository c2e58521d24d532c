"""Seeded random sequences of messages, good and damaged, against what holds for any sequence."""

import os
import random
from collections import Counter

import pytest
from harness.processes import EVERY_LANGUAGE_IN_SOAK
from harness.protocol import LEGACY, MODERN, PREFIX, REVISIONS, initialize, text_of, tool_call
from harness.rounds import EVERYTHING

SEQUENCES = int(os.environ.get("TRUNNION_SEQUENCES", "1"))
LENGTH = 300

pytestmark = EVERY_LANGUAGE_IN_SOAK

# None of these waits for the client, so each is answered unless it is cancelled.
REQUESTS = [
    tool_call("echo", {"text": "x"}),
    tool_call("sleep", {"ms": 2}),
    tool_call("add", {"a": 1, "b": 2}),
    tool_call("count", {"to": 3}),
    tool_call("touch", {"uri": "test://static-text"}),
    tool_call("fence"),
    initialize(LEGACY),
    *({"method": method, "params": {}} for method in ("ping", "server/discover", "prompts/list", "no/such")),
    {"method": "resources/templates/list", "params": {"cursor": "x"}},
    {"method": "resources/read", "params": {"uri": "test://static-text"}},
    {"method": "resources/subscribe", "params": {"uri": "test://static-text"}},
    {"method": "prompts/get", "params": {"name": "test_simple_prompt", "arguments": {}}},
    {"method": "logging/setLevel", "params": {"level": "debug"}},
    {"method": "tasks/get", "params": {"taskId": "x"}},
    {"method": "tasks/cancel", "params": {"taskId": "x"}},
]
ODD_VALUES = [None, True, -1, 0.5, "", "\ud800", [], [None], {}, {"": {}}, "$absent"]
META_KEYS = [PREFIX + name for name in ("protocolVersion", "clientCapabilities", "clientInfo", "logLevel")]


def damaged(value, chance):
    if not isinstance(value, dict) or not value or chance.random() < 0.2:
        return chance.choice(ODD_VALUES)
    key = chance.choice([*value, "requestState", "inputResponses", "task"])
    return value | {key: damaged(value.get(key), chance)}


def request(id, chance):
    message = chance.choice(REQUESTS)
    meta = {"progressToken": id}
    if chance.random() < 0.1:
        meta[chance.choice(META_KEYS)] = chance.choice([*ODD_VALUES, MODERN])
    params = message["params"] | {"_meta": meta}
    return message | {"id": id, "params": damaged(params, chance) if chance.random() < 0.3 else params}


def play(chance, send, cancel):
    """Gives the ids that it cancelled."""
    cancelled = set()
    for id in range(LENGTH):
        send(request(id, chance))
        if (roll := chance.random()) < 0.15:
            cancelled.add(victim := id - chance.randrange(5))
            cancel(victim)
        elif roll < 0.2:
            send({"id": id, "result": {"action": chance.choice(ODD_VALUES)}})
        elif roll < 0.25:
            send({"method": "notifications/initialized", "params": chance.choice(ODD_VALUES)})
    return cancelled


@pytest.mark.parametrize("seed", range(SEQUENCES))
@pytest.mark.parametrize("revision", REVISIONS)
def test_on_stdio_each_request_is_answered_once_and_nothing_of_it_follows(stdio, revision, seed):
    client, chance = stdio(revision).open(EVERYTHING), random.Random(f"{revision} {seed}")
    # This settles the era, which a damaged request must not change.
    text_of(client.call("echo", text="x"))
    cancelled = play(chance, client.send, client.cancel)
    # An exclusive call is answered after all that came before it.
    assert text_of(client.call("fence")) == "fenced"
    answers = Counter()
    for message in client.remaining():
        if "method" not in message:
            answers[message["id"]] += 1
        elif message["method"] == "notifications/progress":
            assert message["params"]["progressToken"] not in answers, message
    assert set(answers.values()) == {1}
    assert set(range(LENGTH)) - cancelled <= set(answers) <= set(range(LENGTH))


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_on_http_each_post_ends_with_its_own_answer_and_carries_no_others(serve, join, revision, seed):
    client, requests, others = join(serve(), revision, EVERYTHING), {}, []

    def send(message):
        body = client.encode(message)
        # A modern request repeats values in its headers, which cannot hold half a surrogate pair.
        exchange = client.exchange("POST", body=body.replace(rb"\ud800", b"?") if client.modern else body)
        if "id" in message and "method" in message:
            requests[message["id"]] = exchange
        else:
            others.append(exchange)

    def cancel(id):
        if not client.modern:
            send({"method": "notifications/cancelled", "params": {"requestId": id}})
        elif id in requests:
            requests.pop(id).drop()

    cancelled, statuses = play(random.Random(f"http {revision} {seed}"), send, cancel), set()
    for id, exchange in requests.items():
        messages = exchange.messages()
        answers = [message for message in messages if "method" not in message]
        assert [answer["id"] for answer in answers] == [id] or (id in cancelled and not answers), messages
        assert answers in ([], messages[-1:]), messages
        reports = [message for message in messages if message.get("method") == "notifications/progress"]
        asked = exchange.requests[0]["params"] if reports else None
        assert all(report["params"]["progressToken"] == asked["_meta"]["progressToken"] for report in reports)
        assert exchange.status == 200 or (exchange.status in (400, 404) and "error" in answers[0]), messages
        statuses.add(exchange.status)
    assert statuses >= {200, 400}
    for exchange in others:
        assert (exchange.status, ["error" in it for it in exchange.messages()]) in [(202, []), (400, [True])]
    # An exclusive call runs only once every handler has let go.
    assert text_of(client.call("fence")) == "fenced"
