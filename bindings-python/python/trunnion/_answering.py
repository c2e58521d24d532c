"""The client's side of questions: the callbacks, and the capabilities that they stand for."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import MCPError
from ._json import as_protocol_value, encode, is_protocol_type
from ._record import Record, from_wire

Callback = Callable[..., Any]

_METHOD_NOT_FOUND = -32601
_INTERNAL_ERROR = -32603


class Answering:
    """A callback that raises is passed, as its task, to `on_failure`."""

    def __init__(
        self,
        elicitation: Callback | None,
        sampling: Callback | None,
        roots: Callback | None,
        on_failure: Callable[[asyncio.Task[None]], None],
    ) -> None:
        kinds: list[tuple[str, Callback | None, str, dict[str, Any]]] = [
            ("elicitation/create", elicitation, "elicitation", {"form": {}, "url": {}}),
            ("sampling/createMessage", sampling, "sampling", {}),
            ("roots/list", roots, "roots", {}),
        ]
        self.capabilities = {name: declared for _, callback, name, declared in kinds if callback}
        self._callbacks = {method: callback for method, callback, _, _ in kinds if callback}
        self._on_failure = on_failure
        self._running: dict[int, asyncio.Task[None]] = {}

    def begin(self, client: _native.Client, question: dict[str, Any]) -> None:
        id = question["id"]
        # Not `create_task`: a loop with an eager task factory would run it before it is recorded.
        self._running[id] = asyncio.Task(self._answer(client, id, question))
        self._running[id].add_done_callback(lambda _: self._running.pop(id))

    def withdraw(self, id: object) -> None:
        if isinstance(id, int) and (task := self._running.get(id)):
            task.cancel()

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _answer(self, client: _native.Client, id: int, question: dict[str, Any]) -> None:
        try:
            try:
                client.answer(id, encode(await self._call_back(question)))
            except MCPError as error:
                client.refuse(
                    id, error.code, error.message, None if error.data is None else encode(error.data)
                )
        except BaseException as fault:
            client.refuse(id, _INTERNAL_ERROR, "The client's callback failed", None)
            if not isinstance(fault, asyncio.CancelledError):
                self._on_failure(self._running[id])
            raise

    async def _call_back(self, question: dict[str, Any]) -> Any:
        method = question["method"]
        if method not in self._callbacks:
            raise MCPError(_METHOD_NOT_FOUND, f"The client has no callback for {method}")
        params = [] if method == "roots/list" else [from_wire(question.get("params", {}))]
        result = self._callbacks[method](Record(request_id=question["id"]), *params)
        result = await result if inspect.isawaitable(result) else result
        # The official SDK's callbacks return their errors.
        if type(result).__name__ == "ErrorData" and is_protocol_type(type(result)):
            raise MCPError(result.code, result.message, result.data)
        return as_protocol_value(result)
