"""The client, of a server in memory, at a URL, or in a process that it starts."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from . import _native
from ._answering import Answering
from ._connection import Connection, Target, Text, in_memory, place_of, remote, result_of
from ._content import CallToolResult
from ._context import LogLevel
from ._hearing import Hearing
from ._json import as_protocol_value, encode
from ._principal import Principal
from ._record import Record, from_wire, wire_fields
from ._server import MCPServer

Fields = Mapping[str, Any]

_NOT_CONNECTED = "the client is not connected; use `async with Client(server) as client`"


class Client:
    """A client of an `MCPServer`, a URL, or a command as a list or `StdioServerParameters`.

    Use it with `async with`, which raises `ValueError` for a bad option and `ConnectionError` for a server
    that cannot be reached.

    `mode` is "auto" for the server's newest revision, "legacy" for the newest with a handshake, or a
    revision's name.
    Callbacks may be plain or async, and have ended by the time that the request which caused them returns.
    Those that answer questions declare their capabilities, except where `capabilities` names the same one.
    With `manual_rounds`, `request` gives a result that needs input as it is.
    With `tasks=True`, a call may give a task in place of its result; with "wait", it follows the task.
    With `all_pages`, a list has the entries of all its pages. `timeout` is the seconds for one request.

    In memory, `principal` is the caller: `subject`, and any of `tenant`, `issuer`, `client_id`, `scopes`,
    `claims` and `expires_at`. `headers`, `token` and `oauth` are for a URL, `env` and `cwd` for a command,
    and `envelope`, `connect_timeout` and `message_bytes` for both. With a `name`, a command's standard error
    goes to the log under it.
    """

    def __init__(
        self,
        server: Target,
        *,
        mode: str = "auto",
        client_info: Any = None,
        capabilities: Any = None,
        log_level: LogLevel | None = None,
        logging_callback: Callable[[Record], Any] | None = None,
        message_handler: Callable[[Record], Any] | None = None,
        elicitation_callback: Callable[[Any, Any], Any] | None = None,
        sampling_callback: Callable[[Any, Any], Any] | None = None,
        list_roots_callback: Callable[[Any], Any] | None = None,
        manual_rounds: bool = False,
        principal: Principal | Fields | None = None,
        tasks: bool | Literal["wait"] = False,
        all_pages: bool = False,
        timeout: float | None = None,
        headers: Mapping[str, str] | None = None,
        token: str | None = None,
        oauth: Fields | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Text | None = None,
        name: str | None = None,
        envelope: Fields | None = None,
        connect_timeout: float | None = None,
        message_bytes: int | None = None,
    ) -> None:
        self._server = server
        self._hearing = Hearing(logging_callback, message_handler)
        self._answering = Answering(
            elicitation_callback, sampling_callback, list_roots_callback, self._hearing.callbacks.add
        )
        self._options = {
            "protocol_version": {"auto": None, "legacy": "2025-11-25"}.get(mode, mode),
            "client_info": as_protocol_value(client_info),
            "capabilities": {**self._answering.capabilities, **as_protocol_value(capabilities or {})},
            "manual_rounds": manual_rounds,
            "log_level": log_level,
            "principal": None if principal is None else wire_fields(as_protocol_value(principal)),
            "tasks": tasks,
            "all_pages": all_pages,
            "timeout": timeout,
            "headers": headers,
            "token": token,
            "oauth": oauth,
            "name": name,
            "envelope": envelope,
            "connect_timeout": connect_timeout,
            "message_bytes": message_bytes,
            **place_of(server, env, cwd),
        }
        self._stack: contextlib.AsyncExitStack | None = None
        self._connection: Connection | None = None
        # A server may ask before the task that connects has woken.
        self._early_questions: list[dict[str, Any]] = []

    async def __aenter__(self) -> Client:
        if self._stack:
            raise RuntimeError("the client is connected already")
        options = encode(wire_fields(self._options))
        self._stack = stack = contextlib.AsyncExitStack()
        try:
            self._connection = await stack.enter_async_context(
                in_memory(self._server, options, self._on_message, self._answering.close)
                if isinstance(self._server, MCPServer)
                else remote(options, self._on_message, self._answering.close)
            )
        except BaseException:
            await self.__aexit__()
            raise
        while self._early_questions:
            self._answering.begin(self._connection.native, self._early_questions.pop(0))
        return self

    async def __aexit__(self, *_: object) -> None:
        stack, self._stack, self._connection = self._stack, None, None
        self._early_questions.clear()
        if stack:
            await stack.aclose()

    @property
    def protocol_version(self) -> str:
        return self._connected().native.protocol_version

    @property
    def server_info(self) -> Record | None:
        """`None` if the server did not name itself."""
        said = self._introduction()
        stamp = _members(said, "_meta").get("io.modelcontextprotocol/serverInfo")
        info = said.get("serverInfo") or stamp
        return _record(info) if isinstance(info, dict) else None

    @property
    def server_capabilities(self) -> Record:
        return _record(_members(self._introduction(), "capabilities"))

    @property
    def instructions(self) -> str | None:
        return self._introduction().get("instructions")

    async def request(self, method: str, params: Fields | None = None) -> dict[str, Any]:
        """Gives any request's result, or raises `MCPError`. Cancelling the task cancels the request."""
        native, text = self._connected().native, encode(params or {})
        return await self._exchange(lambda listener: native.request(listener, method, text))

    async def watch(self, uris: Iterable[str] = ()) -> None:
        """Has the server tell of changes to its lists and to these resources, in place of earlier ones."""
        if isinstance(uris, str):
            raise TypeError("uris must be a list of strings")
        native, text = self._connected().native, encode(list(uris))
        await self._exchange(lambda listener: native.watch(listener, text))

    async def list_tools(self, *, cursor: str | None = None) -> Record:
        return await self._ask("tools/list", cursor=cursor)

    async def list_resources(self, *, cursor: str | None = None) -> Record:
        return await self._ask("resources/list", cursor=cursor)

    async def list_resource_templates(self, *, cursor: str | None = None) -> Record:
        return await self._ask("resources/templates/list", cursor=cursor)

    async def list_prompts(self, *, cursor: str | None = None) -> Record:
        return await self._ask("prompts/list", cursor=cursor)

    async def call_tool(
        self,
        name: str,
        arguments: Fields | None = None,
        *,
        progress_callback: Callable[[float, float | None, str | None], Any] | None = None,
        meta: Fields | None = None,
        task: Fields | None = None,
    ) -> CallToolResult:
        """A failure of the tool itself is a result with `is_error`. A task has `task_id` and `status`.

        In revision 2025-11-25, `task={}` asks for a task, which is then the result's member `task`.
        """
        with self._hearing.progress(progress_callback) as token:
            meta = {**(meta or {}), **token} if token else meta
            params = wire_fields({"name": name, "arguments": arguments, "meta": meta, "task": task})
            result: CallToolResult = from_wire(await self.request("tools/call", params), CallToolResult)
            return result

    async def get_task(self, task_id: str) -> Record:
        """Gives `status`, and as they apply `status_message`, `input_requests`, `result` and `error`."""
        task: Record = from_wire(await self.request("tasks/get", {"taskId": task_id}), _Task)
        return task

    async def update_task(self, task_id: str, input_responses: Fields) -> Record:
        """Answers some of a task's `input_requests`, by key."""
        answers = {key: as_protocol_value(answer) for key, answer in input_responses.items()}
        return await self._ask("tasks/update", task_id=task_id, input_responses=answers)

    async def cancel_task(self, task_id: str) -> Record:
        return await self._ask("tasks/cancel", task_id=task_id)

    async def read_resource(self, uri: str, *, meta: Fields | None = None) -> Record:
        return await self._ask("resources/read", uri=uri, meta=meta)

    async def get_prompt(
        self, name: str, arguments: Fields | None = None, *, meta: Fields | None = None
    ) -> Record:
        return await self._ask("prompts/get", name=name, arguments=arguments, meta=meta)

    async def complete(self, ref: Any, argument: Fields, context_arguments: Fields | None = None) -> Record:
        context = None if context_arguments is None else {"arguments": context_arguments}
        return await self._ask("completion/complete", ref=ref, argument=argument, context=context)

    async def next_notification(self) -> Record:
        """The oldest unread notification, with `method` and `params`. Waits if there is none."""
        return await self._hearing.next()

    async def _ask(self, method: str, **params: Any) -> Record:
        return _record(await self.request(method, wire_fields(params)))

    async def _exchange(self, send: Callable[[int], int | None]) -> dict[str, Any]:
        answer = await self._connected().exchange(send)
        await self._hearing.finish_callbacks()
        return result_of(*answer)

    def _connected(self) -> Connection:
        if self._connection is None:
            raise RuntimeError(_NOT_CONNECTED)
        return self._connection

    def _introduction(self) -> dict[str, Any]:
        said: dict[str, Any] = json.loads(self._connected().native.introduction)
        return said

    def _on_message(self, kind: str, text: str) -> None:
        if kind == "ended":
            return
        try:
            message = json.loads(text)
        except (ValueError, RecursionError) as fault:
            # Python has limits of its own, as on the digits of an integer.
            _native.log_error(f"a message from the server was dropped: {fault}")
            return
        if message.get("id") is None:
            params = _members(message, "params")
            self._hearing.hear(text, message, params)
            if message.get("method") == "notifications/cancelled":
                self._answering.withdraw(params.get("requestId"))
        elif self._connection:
            self._answering.begin(self._connection.native, message)
        elif self._stack:
            self._early_questions.append(message)


class _Task(Record):
    __slots__ = ()

    @property
    def input_requests(self) -> dict[str, Record]:
        return {key: _record(question) for key, question in self._fields.get("inputRequests", {}).items()}

    @property
    def result(self) -> CallToolResult | None:
        result: CallToolResult | None = from_wire(self._fields.get("result"), CallToolResult)
        return result

    @property
    def error(self) -> Record | None:
        error: Record | None = from_wire(self._fields.get("error"))
        return error


def _members(fields: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := fields.get(key), dict) else {}


def _record(fields: dict[str, Any]) -> Record:
    record: Record = from_wire(fields)
    return record
