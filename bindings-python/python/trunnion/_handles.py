"""Values that a tool hands out, sealed, for use in later calls."""

from __future__ import annotations

import asyncio
import json
from typing import TYPE_CHECKING, Any

from ._json import encode
from ._mistakes import awaited_on
from ._native import Call
from ._waiting import outcome_of, wait_for

if TYPE_CHECKING:
    from ._dispatch import Dispatcher


class Handles:
    """The handles of one call's caller. A refusal is a `ToolError`."""

    def __init__(self, call: Call, dispatcher: Dispatcher) -> None:
        self._call = call
        self._dispatcher = dispatcher

    async def seal(self, scope: str, value: Any, *, ttl: float | None = None, once: bool = False) -> str:
        """Seals a JSON value for this caller and `scope`, for `ttl` seconds or else `state.ttl`."""
        await asyncio.sleep(0)
        return (
            await outcome_of(self._call.handle_seal(scope, encode(value), ttl, once), self._dispatcher) or ""
        )

    async def open(self, scope: str, handle: str) -> Any:
        """The JSON value in a handle of this caller and `scope`."""
        await asyncio.sleep(0)
        return json.loads(await outcome_of(self._call.handle_open(scope, handle), self._dispatcher) or "")

    async def revoke(self, scope: str) -> None:
        """Ends the handles that this caller has been given for `scope`. Later ones are not affected."""
        await asyncio.sleep(0)
        await outcome_of(self._call.handle_revoke(scope), self._dispatcher)


awaited_on("handles.", Handles)


class SyncHandles:
    """See `Handles`."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def seal(self, scope: str, value: Any, *, ttl: float | None = None, once: bool = False) -> str:
        return wait_for(self._call.handle_seal(scope, encode(value), ttl, once)) or ""

    def open(self, scope: str, handle: str) -> Any:
        return json.loads(wait_for(self._call.handle_open(scope, handle)) or "")

    def revoke(self, scope: str) -> None:
        wait_for(self._call.handle_revoke(scope))
