"""A Streamable HTTP client in which every request has a connection of its own."""

import re
import socket
import threading
from base64 import b64encode
from contextlib import suppress
from http.client import HTTPConnection

from harness.client import Client, Received, is_response, requests_in
from harness.processes import PATIENCE
from harness.protocol import MODERN, VERSION_KEY

JSON = "application/json"
SSE = "text/event-stream"


class Exchange:
    """One HTTP request, already sent, and its answer, read on demand."""

    def __init__(self, client, verb, path, headers, body, requests):
        self._client = client
        self.requests = requests
        self._connection = HTTPConnection("127.0.0.1", client.server.port, timeout=PATIENCE)
        # A list is sent in chunks.
        self._connection.request(verb, path, iter(body) if isinstance(body, list) else body, headers)
        self.socket = self._connection.sock
        self.dropped = False
        self._response = self._body = self._message = None

    def await_headers(self):
        self._response = self._response or self._connection.getresponse()
        return self._response

    @property
    def status(self):
        return self.await_headers().status

    @property
    def headers(self):
        return self.await_headers().headers

    @property
    def media_type(self):
        return self.headers.get_content_type()

    @property
    def body(self):
        self._body = self._body or self.await_headers().read()
        return self._body

    def events(self):
        """Server-sent events, as dicts of their fields. A comment is the field "" and comes at once."""
        assert self.media_type == SSE, (self.status, self.body)
        event = {}
        for line in self.await_headers():
            if not (line := line.rstrip(b"\r\n")):
                if event:
                    yield event
                event = {}
            elif line.startswith(b":"):
                yield {"": line}
            else:
                name, _, value = line.partition(b":")
                assert name.decode() not in event, f"a second {name} in one event"
                event[name.decode()] = value.removeprefix(b" ")

    def accept(self, data):
        return self._client.accept(data, self.requests)

    def received(self):
        if self.media_type == SSE:
            payloads = (event["data"] for event in self.events() if event.get("data"))
        else:
            assert self.media_type == JSON or not self.body, (self.status, self.body)
            payloads = [self.body] if self.body else []
        return (Received(self.accept(data), data, self.status) for data in payloads)

    def messages(self):
        return [item.message for item in self.received()]

    @property
    def message(self):
        if self._message is None:
            (self._message,) = self.messages()
        return self._message

    def drop(self):
        """Hangs up, even while another thread reads."""
        self.dropped = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._connection.close()


def mirror_headers(message):
    params = message.get("params") if isinstance(message.get("params"), dict) else {}
    meta = params.get("_meta") if isinstance(params.get("_meta"), dict) else {}
    about_task = str(message.get("method")).startswith("tasks/")
    mirrored = {
        "MCP-Protocol-Version": meta.get(VERSION_KEY),
        "Mcp-Method": message.get("method"),
        "Mcp-Name": params.get("taskId") if about_task else params.get("name", params.get("uri")),
    }
    texts = {name: value for name, value in mirrored.items() if isinstance(value, str)}
    if about_task and not re.fullmatch("[!-~]+", task_id := texts.get("Mcp-Name", "none")):
        texts["Mcp-Name"] = f"=?base64?{b64encode(task_id.encode()).decode()}?="
    return {"MCP-Protocol-Version": MODERN} | texts


class HttpClient(Client):
    """`send` puts the answers in the inbox, as on stdio. `post` and `exchange` leave them to the test."""

    def __init__(self, server, revision, headers=None):
        super().__init__(server, revision)
        self.session = None
        # These go with every request.
        self.headers = headers or {}
        self._exchanges = []
        self._readers = {}

    def exchange(self, verb, headers=None, body=None, path="/mcp"):
        """Sends what a correct client would, changed by `headers`, where None leaves one out."""
        usual = {"Accept": SSE if verb == "GET" else f"{JSON}, {SSE}", "Mcp-Session-Id": self.session}
        requests = []
        if body is not None:
            requests = requests_in(b"".join(body) if isinstance(body, list) else body)
            usual["Content-Type"] = JSON
        if self.modern:
            usual |= mirror_headers(requests[0] if requests else {})
        elif self.session and self.negotiated >= "2025-06-18":
            usual["MCP-Protocol-Version"] = self.negotiated
        usual |= self.headers | (headers or {})
        chosen = {name: value for name, value in usual.items() if value is not None}
        self._exchanges.append(Exchange(self, verb, path, chosen, body, requests))
        return self._exchanges[-1]

    def post(self, message, headers=None, path="/mcp"):
        return self.exchange("POST", headers, self.encode(message), path)

    def send_raw(self, data):
        exchange = self.exchange("POST", body=data)
        # Waiting for a 202 keeps what is sent next from overtaking it.
        if not any("id" in request and not is_response(request) for request in exchange.requests):
            exchange.await_headers()
        self._read_in_background(exchange)

    def listen(self):
        """Opens the session's GET stream, whose messages join the inbox."""
        stream = self.exchange("GET")
        assert (stream.status, stream.media_type) == (200, SSE)
        self._read_in_background(stream)
        return stream

    def _read_in_background(self, exchange):
        self._readers[exchange] = threading.Thread(target=self._read, args=(exchange,), daemon=True)
        self._readers[exchange].start()

    def _read(self, exchange):
        try:
            self.session = self.session or exchange.headers["Mcp-Session-Id"]
            for item in exchange.received():
                self.inbox.put(item)
            # Polling makes many exchanges, which would use up the descriptors.
            exchange.close()
        except Exception as error:
            if not exchange.dropped:
                self.inbox.put(error)

    def cancel(self, id):
        if not self.modern:
            return super().cancel(id)
        for exchange in self._readers:
            if any(request.get("id") == id for request in exchange.requests):
                exchange.drop()

    def remaining(self):
        """Gives what is unread once every POST has ended."""
        for exchange, reader in self._readers.items():
            if exchange.requests and not exchange.dropped:
                reader.join(PATIENCE)
                assert not reader.is_alive(), f"still open: {exchange.requests}"
        return self.unread()

    def finish(self, quiet=True):
        assert self.remaining() == []

    def close(self):
        for exchange in self._exchanges:
            exchange.drop()
        for reader in self._readers.values():
            reader.join(PATIENCE)
        for exchange in self._exchanges:
            exchange.close()
