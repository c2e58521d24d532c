"""Bursts far above `limits.calls`, with cancellations racing the answers."""

import json
import os
import random
import threading
from collections import Counter

import pytest
from endurance.raw import CROWD, Caller, cancellation, line, post
from harness.processes import Process, eventually
from harness.protocol import FOREVER_MS, code_of, text_of, tool_call
from harness.resources import MIB

RACING_CALLS = int(os.environ.get("TRUNNION_RACING_CALLS", "3000"))
KINDS = [("echo", {"text": "x"}), ("sleep", {"ms": 1}), ("add", {"a": 1, "b": 2}), ("echo", {})]

pytestmark = pytest.mark.timeout(180 + RACING_CALLS // 1000)


def test_on_stdio_each_is_answered_once_or_if_cancelled_never(lang, own):
    chance = random.Random(11)
    script, cancelled = [], set()
    for id in range(RACING_CALLS):
        tool, arguments = ("fence", {}) if id % 500 == 0 else chance.choice(KINDS)
        script.append(line(tool_call(tool, arguments, id=id)))
        if chance.random() < 0.3:
            cancelled.add(victim := max(0, id - chance.randrange(300)))
            script.append(line(cancellation(victim)))
    # An exclusive call is answered after all that came before it.
    script.append(line(tool_call("fence", id="last")))

    server = own(Process(lang, config="limits.calls = 64"))
    server.memory.limit = 384 * MIB
    child = server.child
    sender = threading.Thread(target=lambda: (child.stdin.writelines(script), child.stdin.flush()))
    sender.start()
    answers = Counter(iter(lambda: json.loads(child.stdout.readline())["id"], "last"))
    sender.join()
    child.stdin.close()
    assert (child.stdout.read(), server.wait(), server.stderr) == (b"", 0, "")
    assert set(answers.values()) == {1}
    assert set(range(RACING_CALLS)) - cancelled <= set(answers)


def test_on_http_each_is_answered_or_refused_once_and_no_place_is_lost(serve, join, dial, revision):
    places, chance, statuses = 4, random.Random(12), Counter()
    server = serve(f"limits.calls = {places}")
    server.memory.allow(96 * MIB)
    client, canceller = join(server, revision), dial(server)
    # A request costs a connection here, so there are fewer.
    for first in range(0, max(RACING_CALLS // 25, 3 * CROWD), CROWD):
        callers, cancelled = {id: Caller(server) for id in range(first, first + CROWD)}, set()
        for id, caller in callers.items():
            tool, arguments = chance.choice([*KINDS, ("sleep", {"ms": 50})])
            caller.send(post(tool_call(tool, arguments, id=id), client.session))
            if chance.random() < 0.3:
                cancelled.add(victim := max(first, id - chance.randrange(8)))
                if client.modern:
                    callers[victim].close()
                else:
                    canceller.send(post(cancellation(victim), client.session))
                    assert canceller.answer() == (202, [])
        for id, caller in callers.items():
            if not (client.modern and id in cancelled):
                status, responses = caller.answer()
                statuses[status] += 1
                assert [response["id"] for response in responses] in ([id], [] if id in cancelled else [id])
                assert status == 200 or code_of(responses[0]) == -33029
            caller.close()
    assert set(statuses) == {200, 429}

    fenced = eventually(lambda: client.call("fence").get("result"), "a place for the exclusive call")
    assert text_of({"result": fenced}) == "fenced"
    before = client.count("started", "sleep")
    for id in range(places - 1):
        dial(server, post(tool_call("sleep", {"ms": FOREVER_MS}, id=f"held-{id}"), client.session))
    # Counting takes the last place.
    client.await_count("started", "sleep", before + places - 1)
    assert server.stderr == ""
