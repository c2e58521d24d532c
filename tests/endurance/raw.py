"""Clients as bare bytes and sockets, for when there are many or they must misbehave."""

import json
import os
import re
import socket
import struct
from contextlib import suppress
from http.client import HTTPResponse

from harness.client import Client
from harness.http import JSON, SSE, mirror_headers
from harness.processes import PATIENCE
from harness.protocol import LEGACY, MODERN, echo, text_of

# How many clients misbehave at once. Each takes a descriptor here and in the server.
CROWD = int(os.environ.get("TRUNNION_CROWD", "100"))

_ENCODERS = {revision: Client(None, revision).encode for revision in (MODERN, LEGACY)}


def line(message):
    return _ENCODERS[MODERN](message) + b"\n"


def cancellation(id):
    return {"method": "notifications/cancelled", "params": {"requestId": id}}


def head(headers):
    usual = {"Host": "localhost", "Content-Type": JSON, "Accept": f"{JSON}, {SSE}"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (usual | headers).items())
    return f"POST /mcp HTTP/1.1\r\n{lines}\r\n".encode()


def post(message, session=None):
    """A whole request: a modern one, unless it has a session or begins one."""
    if session or message["method"] == "initialize":
        body, headers = _ENCODERS[LEGACY](message), {"Mcp-Session-Id": session} if session else {}
    else:
        body = _ENCODERS[MODERN](message)
        headers = mirror_headers(message)
    return head(headers | {"Content-Length": len(body)}) + body


class Caller:
    """One connection."""

    def __init__(self, server, data=b""):
        self.socket = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send(data)

    def send(self, data):
        """Tells whether the server was still there to take it."""
        with suppress(ConnectionError):
            self.socket.sendall(data)
            return True
        return False

    def answer(self):
        """The status, and the responses in the body."""
        with HTTPResponse(self.socket) as response:
            response.begin()
            self.headers = response.headers
            found = re.findall(rb"^(?:data: )?(\{.*)", response.read(), re.MULTILINE)
        return response.status, [message for message in map(json.loads, found) if "method" not in message]

    def ask(self, message, session=None):
        self.send(post(message, session))
        status, (response,) = self.answer()
        return status, response

    def is_served(self):
        return text_of(self.ask(echo("meanwhile"))[1]) == "meanwhile"

    def reset(self):
        """Goes as a killed client does."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self.socket.close()
