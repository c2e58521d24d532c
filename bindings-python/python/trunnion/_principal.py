"""An authenticated caller, in this package's terms and in the official SDK's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ._record import Record


class _Caller(Record):
    __slots__ = ()

    subject: str | None
    tenant: str | None
    scopes: list[str]
    expires_at: int | None
    """When its token expires, in Unix seconds."""

    def __init__(self, scopes: Sequence[str], claims: Mapping[str, Any] | None, **members: Any) -> None:
        if isinstance(scopes, str):
            raise TypeError("scopes must be a list")
        self._fields = {**members, "scopes": list(scopes), "claims": dict(claims or {})}

    @property
    def claims(self) -> dict[str, Any]:
        """Whatever else is known of the caller."""
        claims: dict[str, Any] = self._fields["claims"]
        return claims


class Principal(_Caller):
    """An authenticated caller. A program that acts for itself may have only a `client_id`."""

    __slots__ = ()

    issuer: str | None
    client_id: str | None

    def __init__(
        self,
        *,
        subject: str | None = None,
        tenant: str | None = None,
        issuer: str | None = None,
        client_id: str | None = None,
        scopes: Sequence[str] = (),
        claims: Mapping[str, Any] | None = None,
        expires_at: float | None = None,
    ) -> None:
        expiry = None if expires_at is None else max(0, int(expires_at))
        super().__init__(
            scopes,
            claims,
            subject=subject,
            tenant=tenant,
            issuer=issuer,
            clientId=client_id,
            expiresAt=expiry,
        )


class AccessToken(_Caller):
    """A good token, in the official SDK's terms, and with a `tenant`. Its issuer is `claims["iss"]`."""

    __slots__ = ()

    token: str
    client_id: str
    resource: str | None

    def __init__(
        self,
        *,
        token: str,
        client_id: str,
        scopes: Sequence[str],
        expires_at: int | None = None,
        resource: str | None = None,
        subject: str | None = None,
        tenant: str | None = None,
        claims: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            scopes,
            claims,
            token=token,
            clientId=client_id,
            expiresAt=expires_at,
            resource=resource,
            subject=subject,
            tenant=tenant,
        )

    def __repr__(self) -> str:
        return f"AccessToken({self._fields | {'token': '...'}!r})"
