"""A call that asks questions, driven in the same way in either era."""

import itertools
import json

from harness.protocol import text_of

EVERYTHING = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
SAMPLE = {"role": "assistant", "content": {"type": "text", "text": "Hello."}, "model": "any"}
ROOTS = {"roots": [{"uri": "file:///project"}]}

ASKING_PROMPT = "test_input_required_result_prompt"
# Asks for a form, a sample and the roots in one round, and returns the answers as JSON.
THREE_AT_ONCE = "test_input_required_result_multiple_inputs"


def accept(**content):
    return {"action": "accept", "content": content}


def attempt(client, tool, arguments=None, /, **params):
    """One modern try of a tool call, with `requestState` and `inputResponses` as given."""
    return client.request("tools/call", name=tool, arguments=arguments or {}, **params)


def round_of(response):
    assert response.get("result", {}).get("resultType") == "input_required", response
    return response["result"]


def state_of(response):
    return round_of(response)["requestState"]


class Dialogue:
    """Starts a call. A modern `client` may be replaced between rounds."""

    _ids = (f"dialogue-{number}" for number in itertools.count())

    def __init__(self, client, name, arguments=None, method="tools/call"):
        self.client, self.id = client, next(self._ids)
        self._method, self._params = method, {"name": name, "arguments": arguments or {}}
        self._state = {}
        # By key in the modern era, and by request id before it.
        self.asked = {}
        self._send({})

    def _send(self, more):
        self.client.send({"id": self.id, "method": self._method, "params": self._params | more})

    def questions(self, count):
        if self.client.modern:
            result = round_of(self.client.receive())
            self.asked = result["inputRequests"]
            self._state = {key: result[key] for key in result.keys() & {"requestState"}}
        else:
            requests = [self.client.receive() for _ in range(count)]
            assert all("method" in request and "id" in request for request in requests), requests
            self.asked = {request["id"]: request for request in requests}
        assert len(self.asked) == count, self.asked
        return list(self.asked.values())

    def question(self):
        return self.questions(1)[0]

    def answer(self, *results):
        """Answers the round's questions, the last one first."""
        answers = dict(reversed(list(zip(self.asked, results, strict=True))))
        if self.client.modern:
            self._send(self._state | {"inputResponses": answers})
        else:
            for id, result in answers.items():
                self.client.send({"id": id, "result": result})

    def response(self):
        message = self.client.receive()
        assert message.get("id") == self.id, message
        return message

    def go_through(self, *results):
        """Answers one question a round, and gives the response."""
        for result in results:
            self.question()
            self.answer(result)
        return self.response()

    def reported(self):
        """The answers that a handler saw, from a tool that returns them."""
        return json.loads(text_of(self.response()))
