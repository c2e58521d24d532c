"""What the two Python peers share: the command line, the tools and the tuned ways to serve."""

import argparse
import gc
from collections.abc import Callable, Coroutine
from typing import Any

import uvloop

DESCRIPTION = "Returns the text."


async def echo(text: str) -> str:
    return text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    transport = parser.add_mutually_exclusive_group(required=True)
    transport.add_argument("--stdio", action="store_true")
    transport.add_argument("--http", type=int, metavar="PORT")
    parser.add_argument("--tools", type=int, default=0, metavar="N")
    parser.add_argument("--workload", choices=["nested", "plain", "progress", "question", "legacy"])
    return parser.parse_args()


def tool_names(extra: int) -> list[str]:
    return ["echo", *(f"tool_{index}" for index in range(extra))]


def workload_tools(workload: str | None, context: type[Any]) -> list[Callable[..., Any]]:
    if workload in (None, "legacy"):
        return []
    import workloads

    return [workloads.tool(workload, context)]


def http_options(workload: str | None) -> dict[str, bool]:
    # JSON responses would drop progress reports.
    return {"stateless_http": workload != "legacy", "json_response": workload != "progress"}


def serve_stdio(server: Coroutine[Any, Any, None]) -> None:
    # Keeps the collector from walking the imported modules in the middle of a call.
    gc.freeze()
    uvloop.run(server)


def serve_http(app: Callable[..., Any], port: int) -> None:
    import uvicorn

    gc.freeze()
    uvicorn.run(
        app,
        host="127.0.0.1",
        port=port,
        loop="uvloop",
        http="httptools",
        ws="none",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
