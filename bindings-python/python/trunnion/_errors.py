"""The exceptions whose messages reach the client. Any other is a bug, and only the server's log sees it."""

from __future__ import annotations

from typing import Any


class ToolError(Exception):
    """A failure that the model should read. Outside a tool it is the JSON-RPC error -32603."""

    def __init__(self, message: str, *, structured_content: Any = None) -> None:
        super().__init__(message)
        self.structured_content = structured_content


class MCPError(Exception):
    """A JSON-RPC error. A handler raises it to send one, and the client when it gets one."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return self.message


class RefusedError(MCPError):
    """This caller may not make this call. It is the JSON-RPC error -33003, with this message."""

    def __init__(self, message: str) -> None:
        super().__init__(-33003, message)
        self.args = (message,)


class ResourceNotFoundError(MCPError):
    """The resource that is being read does not exist. The client gets its revision's error for that."""

    def __init__(self, message: str = "Resource not found") -> None:
        super().__init__(-32602, message)
        self.args = (message,)


class Suspended(BaseException):
    """Unwinds a handler that must wait for an answer, go on as a task, or leave a task that it has lost.

    Catching it changes none of that.
    """


class ArgumentError(Exception):
    """A value that passed the schema, but that its Python type cannot hold."""

    def __init__(self, message: str, *steps: object) -> None:
        super().__init__(message)
        self.steps = steps

    def within(self, step: object) -> ArgumentError:
        return ArgumentError(str(self), step, *self.steps)

    @property
    def pointer(self) -> str:
        return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in self.steps)
