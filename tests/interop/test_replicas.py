"""A round begun on one server ends on another that has the same secret."""

import sys
from contextlib import closing
from pathlib import Path

import pytest
from harness.processes import LANGUAGES, Process
from harness.protocol import MODERN, text_of
from harness.rounds import EVERYTHING, Dialogue, accept, attempt, state_of
from harness.sealing import AUDIENCE, INVALID_STATE, KEYED, SECRET
from harness.stdio import StdioClient

ARGUMENTS = {"z": [1.0, 1e-7, 2**63, None], "é": {"😀": "\n", "\uffff": True}}


class SdkServer(Process):
    def command(self, lang, arguments):
        return [sys.executable, Path(__file__).with_name("sdk_server.py"), AUDIENCE, SECRET]


@pytest.fixture(scope="session")
def sdk():
    with closing(SdkServer("python")) as server, closing(StdioClient(server, MODERN)) as client:
        yield client.open(EVERYTHING)


@pytest.mark.parametrize("arguments", [{}, ARGUMENTS], ids=["none", "awkward"])
def test_tokens_cross_to_and_from_the_mcp_package(keyed, sdk, arguments):
    for begins, ends, state in [(keyed, sdk, "round-1"), (sdk, keyed, "from the SDK, é😀")]:
        token = state_of(attempt(begins, "manual", arguments))
        assert attempt(ends, "manual", {"other": 1}, requestState=token).get("error") == INVALID_STATE
        assert text_of(attempt(ends, "manual", arguments, requestState=token)) == f"state={state}"


@pytest.mark.parametrize("other", LANGUAGES)
def test_rounds_and_handles_cross_between_languages(lang, other, keyed, keyed_servers, join, stdio):
    if other == lang:
        replica = stdio(MODERN, KEYED).open(EVERYTHING)
    else:
        replica = join(keyed_servers(other), MODERN, EVERYTHING)
    steps = keyed.steps(), replica.steps()

    confirm = Dialogue(keyed, "confirm", {"item": "é😀"})
    confirm.question()
    confirm.client = replica
    confirm.answer(accept(ok=True))
    assert text_of(confirm.response()) == "deleted é😀"
    assert (keyed.steps(), replica.steps()) == (steps[0] + 1, steps[1])

    interview = Dialogue(keyed, "interview")
    for client, answer in [(replica, accept(name="Zoë")), (keyed, accept(color="green"))]:
        interview.question()
        interview.client = client
        interview.answer(answer)
    assert text_of(interview.response()) == "Zoë likes green"

    handle = text_of(keyed.call("handle_new", value="é😀", scope="files"))
    assert text_of(replica.call("handle_use", handle=handle, scope="files")) == "é😀"
