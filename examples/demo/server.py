"""A server that lets a model search and read a folder of Markdown: `server.py FOLDER`."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from trunnion import Context, MCPServer, ResourceNotFoundError, ToolError

FOLDER = Path(sys.argv[1])
mcp = MCPServer("manual", instructions="Search first, then read the page that a hit names.")


@dataclass
class Hit:
    uri: str
    line: int
    text: str


@dataclass
class Choice:
    section: Annotated[int, "The number of the section", {"minimum": 1}]


def pages() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.md"))}


@mcp.tool()
async def search(
    phrase: Annotated[str, "What to look for, in any case"], ctx: Context, limit: int = 10
) -> list[Hit]:
    """Find the lines of the manual that hold a phrase."""
    hits: list[Hit] = []
    found = pages()
    for done, (name, path) in enumerate(found.items(), 1):
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
            if phrase.casefold() in line.casefold():
                hits.append(Hit(f"manual://{name}", number, line.strip()))
        await ctx.report_progress(done, len(found), name)
    return hits[:limit]


@mcp.resource("manual://{name}", mime_type="text/markdown")
def page(name: str) -> str:
    """One page of the manual."""
    if name not in pages():
        raise ResourceNotFoundError(name)
    return pages()[name].read_text(encoding="utf-8-sig")


@mcp.tool()
async def read_section(name: str, ctx: Context) -> str:
    """Let the user pick one section of a page, and return it."""
    if name not in pages():
        raise ToolError(f"There is no page {name!r}.")
    sections = re.split(r"^## ", page(name), flags=re.MULTILINE)[1:]
    if not sections:
        return page(name)
    menu = "; ".join(f"{number}. {text.splitlines()[0]}" for number, text in enumerate(sections, 1))
    # After the question this function starts again from the top, so all above only reads.
    answer = await ctx.elicit(f"Which section? {menu}", Choice)
    if answer.action != "accept":
        return "The user picked none."
    if answer.data.section > len(sections):
        raise ToolError(f"The page has {len(sections)} sections.")
    return sections[answer.data.section - 1]


mcp.run()
