"""Reads and plays wire transcripts. tests/README.md describes the format."""

import json
import re
from dataclasses import dataclass, field

from harness.patterns import ABSENT, expect, mismatch
from harness.processes import eventually
from harness.protocol import ERAS, LEGACY, MODERN, MODERN_META, PREFIX, REVISIONS, TRANSPORTS

STEP = re.compile(r"(?:\[(?P<only>[^\]]+)\] +)?(?P<verb>\S+) *(?P<rest>.*)")
ANSWER = re.compile(r"(?:(?P<status>\d{3}) +)?(?P<pattern>.*)")
GROUPS = {"modern": {MODERN}, "legacy": set(REVISIONS) - {MODERN}, "eras": set(ERAS)}


def selects(selector, transport, revision):
    words = selector.split()
    transports = [word for word in words if word in TRANSPORTS]
    revisions = set().union(*(_revisions(word) for word in words if word not in TRANSPORTS))
    return transport in (transports or TRANSPORTS) and revision in (revisions or REVISIONS)


def _revisions(word):
    if word in GROUPS:
        return GROUPS[word]
    first, dots, last = word.partition("..")
    assert {first, last} <= {"", *REVISIONS}, f"unknown selector {word}"
    last = (last or MODERN) if dots else first
    return {revision for revision in REVISIONS if first <= revision <= last}


@dataclass
class Step:
    place: str
    only: str
    verb: str
    rest: str


@dataclass
class Transcript:
    name: str
    on: str = ""
    config: str | None = None
    handshake: bool = True
    steps: list[Step] = field(default_factory=list)

    def uses(self, *verbs):
        return any(step.verb in verbs for step in self.steps)

    def settings(self):
        found = [(t, r) for t in TRANSPORTS for r in REVISIONS if selects(self.on, t, r)]
        assert found and self.uses("<", "<~"), f"{self.name} checks nothing"
        return found


def read(path):
    transcripts = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        if not line or line.startswith("#"):
            continue
        if line.startswith(" "):
            transcripts[-1].steps[-1].rest += " " + line.strip()
            continue
        only, verb, rest = STEP.fullmatch(line).groups("")
        match verb:
            case "===":
                transcripts.append(Transcript(f"{path.stem}: {rest}"))
            case "on":
                transcripts[-1].on = rest
            case "config":
                transcripts[-1].config = f"{transcripts[-1].config or ''}{rest}\n"
            case "no-handshake":
                transcripts[-1].handshake = False
            case _:
                transcripts[-1].steps.append(Step(f"{path.name}:{number}", only, verb, rest))
    return transcripts


class Player:
    def __init__(self, client, transport):
        self.client = client
        self.transport = transport
        self.last = None

    def play(self, transcript):
        steps = [s for s in transcript.steps if selects(s.only, self.transport, self.client.revision)]
        while steps:
            group = [steps.pop(0)]
            while group[0].verb == "<~" and steps and steps[0].verb == "<~":
                group.append(steps.pop(0))
            try:
                self._perform(group)
            except AssertionError as error:
                raise AssertionError(f"{group[0].place}: {error}") from None
        self.client.finish(quiet=not transcript.uses("stderr"))

    def _perform(self, group):
        client, rest = self.client, group[0].rest
        match group[0].verb:
            case ">":
                client.send(self._json(rest))
            case ">>":
                client.send_raw(self._raw(rest))
            case "<":
                self._expect(rest)
            case "<~":
                self._expect_in_any_order([self._json(step.rest) for step in group])
            case "<<":
                assert rest.encode() in self.last.data, f"{rest} is not in {self.last.data}"
            case "cancel":
                client.cancel(json.loads(rest))
            case "started" | "cancelled" as counter:
                tool, number = rest.split()
                client.await_count(counter, tool, int(number))
            case "stderr":
                eventually(lambda: rest in client.server.stderr, f"{rest} on stderr")
            case "listen":
                client.listen()
            case unknown:
                raise AssertionError(f"unknown step {unknown}")

    def _raw(self, text):
        meta = json.dumps(MODERN_META if self.client.modern else {})
        data = text.replace("$META", f'"_meta": {meta}').encode()
        return re.sub(rb"\\x([0-9a-f]{2})", lambda found: bytes.fromhex(found[1].decode()), data)

    def _json(self, text):
        unread = None if (self.client.negotiated or LEGACY) < LEGACY else ABSENT
        text = text.replace('"$unread"', json.dumps(unread)).replace("$REVISION", self.client.revision)
        return json.loads(text.replace('"mcp/', '"' + PREFIX))

    def _expect(self, text):
        status, pattern = ANSWER.fullmatch(text).groups()
        self.last = self.client.next()
        expect(self.last.message, self._json(pattern))
        if status and self.transport == "http":
            assert self.last.status == int(status), f"HTTP {self.last.status} for {self.last.message}"

    def _expect_in_any_order(self, patterns):
        while patterns:
            message = self.client.receive()
            fitting = [pattern for pattern in patterns if not mismatch(pattern, message)]
            assert fitting, f"{message} fits none of {patterns}"
            patterns.remove(fitting[0])
