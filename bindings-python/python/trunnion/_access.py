"""Who is calling: a program's own verifier of tokens, and its tests of who may see what."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from ._context import current
from ._hooks import Hook
from ._json import encode
from ._native import Call
from ._principal import AccessToken, Principal

Visible = Callable[[Principal | None], bool | Awaitable[bool]]


class TokenVerifier(Protocol):
    """Checks the tokens that no source in `auth` knows."""

    def verify_token(self, token: str, /) -> Any:
        """Plain or async. Gives a `Principal` or an `AccessToken`, or None for a bad token (401).

        Raising means that the token could not be checked (503).
        """


def get_access_token() -> AccessToken | None:
    """The caller as the official SDK gives it. None for an anonymous one, and outside a handler.

    `token` is from the `Authorization` header, and so is empty on stdio and in a task.
    """
    context = current.get(None)
    if context is None or (caller := context.principal) is None:
        return None
    return AccessToken(
        token=(context.headers or {}).get("authorization", "").partition(" ")[2].strip(),
        client_id=caller.client_id or "",
        scopes=caller.scopes,
        expires_at=caller.expires_at,
        subject=caller.subject,
        tenant=caller.tenant,
        claims=caller.claims if caller.issuer is None else {"iss": caller.issuer, **caller.claims},
    )


def verifier_hook(verifier: TokenVerifier | Callable[[str], Any]) -> Hook:
    verify = getattr(verifier, "verify_token", verifier)
    if not callable(verify) or isinstance(verifier, type):
        raise TypeError("token_verifier must be a function, or an object with the method verify_token")

    def finish(call: Call, verdict: Any) -> None:
        if not verdict:
            call.complete_nothing()
        elif isinstance(verdict, Principal):
            call.complete_text(encode(verdict))
        else:
            resource = getattr(verdict, "resource", None)
            fields = {**_principal_of(verdict)._fields, "resource": resource and str(resource)}
            call.complete_text(encode(fields))

    return Hook(lambda given, _: verify(given["input"]), finish, not inspect.iscoroutinefunction(verify))


def visible_hook(test: Visible, *, may_use_thread: bool) -> Hook:
    if not callable(test):
        raise TypeError(f"visible must be a function of the principal, not {test!r}")
    in_thread = may_use_thread and not inspect.iscoroutinefunction(test)
    return Hook(lambda _, context: test(context.principal), _finish_test, in_thread)


def _finish_test(call: Call, is_visible: object) -> None:
    call.complete_text("true" if is_visible is True else "false")


def _principal_of(token: Any) -> Principal:
    """By attribute, because the official SDK's class counts too."""
    return Principal(
        subject=token.subject,
        tenant=getattr(token, "tenant", None),
        client_id=token.client_id or None,
        scopes=token.scopes,
        claims=token.claims or {},
        expires_at=token.expires_at,
    )
