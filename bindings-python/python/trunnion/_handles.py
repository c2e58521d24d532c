"""Values that a tool hands out, sealed, for use in later calls."""

from __future__ import annotations

import asyncio
import json
from typing import Any

from ._errors import ToolError
from ._json import encode
from ._native import Call


class Handles:
    """The handles of one call's caller. A refusal is a `ToolError`."""

    def __init__(self, call: Call) -> None:
        self._sync = SyncHandles(call)

    async def seal(self, value: Any, *, scope: str, ttl: float | None = None, once: bool = False) -> str:
        """Seals a JSON value for this caller and `scope`, for `ttl` seconds or else `state.ttl`."""
        await asyncio.sleep(0)
        return self._sync.seal(value, scope=scope, ttl=ttl, once=once)

    async def open(self, handle: str, *, scope: str) -> Any:
        """The JSON value in a handle of this caller and `scope`."""
        await asyncio.sleep(0)
        return self._sync.open(handle, scope=scope)

    async def revoke(self, scope: str) -> None:
        """Ends the handles that this caller has been given for `scope`. Later ones are not affected."""
        await asyncio.sleep(0)
        self._sync.revoke(scope)


class SyncHandles:
    """See `Handles`."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def seal(self, value: Any, *, scope: str, ttl: float | None = None, once: bool = False) -> str:
        return _granted(*self._call.handle_seal(scope, encode(value), ttl, once))

    def open(self, handle: str, *, scope: str) -> Any:
        return json.loads(_granted(*self._call.handle_open(scope, handle)))

    def revoke(self, scope: str) -> None:
        _granted(*self._call.handle_revoke(scope))


def _granted(is_granted: bool, text: str) -> str:
    if not is_granted:
        raise ToolError(text)
    return text
