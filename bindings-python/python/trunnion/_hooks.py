"""A function of the program's, in the form in which the engine's calls reach it."""

from __future__ import annotations

from typing import NamedTuple

from ._results import Finish
from ._signature import Invoke


class Hook(NamedTuple):
    invoke: Invoke
    finish: Finish
    in_thread: bool
