"""A program's own secrets, codec and principal for sealed state, in the forms that the engine takes."""

from __future__ import annotations

import binascii
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from ._context import Context
from ._hooks import Hook
from ._native import Call
from ._results import finish

StatePrincipal = Callable[[Context], str | Awaitable[str | None] | None]


class RequestStateCodec(Protocol):
    """Authenticated encryption of request state. Either method may be plain or async."""

    def seal(self, payload: bytes, /) -> str | Awaitable[str]:
        """A token that holds `payload`."""

    def unseal(self, token: str, /) -> bytes | Awaitable[bytes]:
        """The payload of a token. Raises, with any exception, unless `seal` made the token."""


def with_text_secrets(state: Any) -> Any:
    if not isinstance(state, Mapping) or not isinstance(secrets := state.get("secrets"), list | tuple):
        return state
    return {**state, "secrets": [_as_text(secret) for secret in secrets]}


def codec_hooks(codec: RequestStateCodec) -> tuple[Hook, Hook]:
    seal, unseal = getattr(codec, "seal", None), getattr(codec, "unseal", None)
    if not (callable(seal) and callable(unseal)):
        raise TypeError("state_codec needs the methods seal and unseal")
    return (
        Hook(lambda given, _: seal(given["input"].encode()), _finish_token, _is_plain(seal)),
        Hook(lambda given, _: unseal(given["input"]), _finish_payload, _is_plain(unseal)),
    )


def principal_hook(principal: StatePrincipal) -> Hook:
    if not callable(principal):
        raise TypeError("state_principal must be a function")
    return Hook(lambda _, context: principal(context), _finish_principal, _is_plain(principal))


def _as_text(secret: Any) -> Any:
    if isinstance(secret, bytes | bytearray | memoryview):
        return "base64:" + binascii.b2a_base64(secret, newline=False).decode()
    return secret


def _is_plain(function: object) -> bool:
    return not inspect.iscoroutinefunction(function)


def _finish_token(call: Call, token: object) -> None:
    if not isinstance(token, str):
        raise TypeError("expected a str")
    finish(call, token)


def _finish_payload(call: Call, payload: object) -> None:
    if not isinstance(payload, bytes | bytearray):
        raise TypeError("expected bytes")
    finish(call, payload.decode())


def _finish_principal(call: Call, name: object) -> None:
    if name is None:
        call.complete_nothing()
    else:
        _finish_token(call, name)
