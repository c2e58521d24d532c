"""The cost of sealing and opening a 1 kB request state, in the engine and in the `mcp` package."""

import os
import statistics
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

OURS = Path(__file__).resolve().parents[2] / "target" / "release" / "bench-seal"
COUNT = 20_000
TARGET = 5


def _theirs() -> float:
    from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity

    # The two steps of its middleware, without the middleware around them or a principal.
    security = RequestStateSecurity(keys=[os.urandom(32)], bind_principal=None)
    boundary = RequestStateBoundary(security, default_audience="bench")
    params: dict[str, Any] = {"name": "deploy", "arguments": {"env": "prod"}}
    request: Any = SimpleNamespace(method="tools/call", params=params)
    state = "x" * 1000
    began = time.perf_counter()
    for _ in range(COUNT):
        params["requestState"] = boundary._seal(request, state)
        if boundary._unseal(request)[0] != state:
            raise AssertionError("the state came back changed")
    return (time.perf_counter() - began) / COUNT


def _ours() -> float:
    return float(subprocess.check_output([OURS, str(COUNT)]))


def report(rounds: int) -> str:
    turns = [(_ours(), _theirs()) for _ in range(rounds)]
    ours, theirs = (statistics.median(side) * 1e6 for side in zip(*turns, strict=True))
    figures = f"{ours:.2f} µs, against {theirs:.1f} µs in `mcp`"
    return f"Sealing and opening a 1 kB state: {figures}; {theirs / ours:.1f} times better (target {TARGET})."
