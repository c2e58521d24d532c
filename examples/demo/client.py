"""Calls the demo server with the official Python client, in both eras, and prints the exchange."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import ElicitRequestParams, ElicitResult

HERE = Path(__file__).resolve().parent
SERVER = StdioServerParameters(
    command=sys.executable, args=[str(HERE / "server.py"), str(HERE.parents[1] / "docs")]
)


def show(direction: str, label: str, value: object = None) -> None:
    text = "" if value is None else json.dumps(value, ensure_ascii=False)
    print(f"  {direction} {label} {text[:150]}{'…' if len(text) > 150 else ''}")


async def show_progress(progress: float, total: float | None, message: str | None) -> None:
    if progress in (1, total):
        show("<-", f"progress {progress:g}/{total:g}", message)


async def pick_the_first(context: object, params: ElicitRequestParams) -> ElicitResult:
    show("<-", "question", params.message)
    answer = ElicitResult(action="accept", content={"section": 1})
    show("->", "answer", answer.content)
    return answer


async def search(client: Client, arguments: dict[str, Any]) -> Any:
    show("->", "tools/call search", arguments)
    result = await client.call_tool("search", arguments, progress_callback=show_progress)
    if result.is_error:
        show("<-", "tool error", result.content[0].text)
    else:
        show("<-", "result", result.structured_content)
    return result.structured_content


async def main() -> None:
    for mode in ("auto", "legacy"):
        async with Client(SERVER, mode=mode, elicitation_callback=pick_the_first) as client:
            print(f"\nThe official client, on revision {client.protocol_version}")
            show("->", "tools/list")
            for tool in (await client.list_tools()).tools:
                show("<-", tool.name, tool.input_schema)
            await search(client, {"phrase": "exclusive", "limit": "a few"})
            uri = (await search(client, {"phrase": "exclusive", "limit": 1}))["result"][0]["uri"]
            show("->", "resources/read", uri)
            show("<-", "text", (await client.read_resource(uri)).contents[0].text)
            show("->", "tools/call read_section", {"name": "python"})
            section = await client.call_tool("read_section", {"name": "python"})
            show("<-", "section", section.content[0].text)


asyncio.run(main())
