"""The types whose JSON form is a string."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

_DECIMAL = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,6})?$"
# ISO 8601 without years and months, which have no fixed length.
_DURATION = r"(-?)P(?=.)(?:(\d+)W)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,6})0*)?S)?)?"


def text_form(cls: Any) -> tuple[dict[str, str], Callable[[str], Any]] | None:
    """The schema's keywords, and the function that reads such a string."""
    # Imported here to keep them out of every server's start-up.
    from base64 import b64decode
    from datetime import date, datetime, time, timedelta
    from decimal import Decimal
    from pathlib import PurePath
    from uuid import UUID

    def moment(text: str) -> Any:
        if re.search(r"[.,]\d{6}0*[1-9]", text):
            raise ValueError(f"a {cls.__name__} cannot hold a fraction of a microsecond")
        # Python 3.10 does not read `Z`.
        return cls.fromisoformat(text.upper().replace("Z", "+00:00"))

    def duration(text: str) -> Any:
        if not (match := re.fullmatch(_DURATION, text, re.ASCII)):
            raise ValueError("expected a duration such as P1DT2H30M, from weeks down to microseconds")
        sign, *whole, fraction = match.groups("0")
        units = zip(("weeks", "days", "hours", "minutes", "seconds"), map(int, whole), strict=True)
        size = cls(**dict(units), microseconds=int(fraction.ljust(6, "0")))
        return -size if sign else size

    def number(text: str) -> Any:
        # A union offers each of its members strings that were checked against another.
        if not re.fullmatch(_DECIMAL, text):
            raise ValueError("expected a decimal number")
        return cls(text)

    forms: list[tuple[type, dict[str, str], Callable[[str], Any]]] = [
        (datetime, {"format": "date-time"}, moment),
        (date, {"format": "date"}, moment),
        (time, {"format": "time"}, moment),
        (timedelta, {"format": "duration"}, duration),
        (Decimal, {"pattern": _DECIMAL}, number),
        (UUID, {"format": "uuid"}, cls),
        (PurePath, {"format": "path"}, cls),
        (bytes, {"contentEncoding": "base64"}, lambda text: cls(b64decode(text, validate=True))),
    ]
    return next(((keywords, parse) for base, keywords, parse in forms if issubclass(cls, base)), None)
