"""The manual's examples of questions and handles, run as they are printed, against the official client."""

import asyncio
import re
import sys

import pytest
from harness.processes import LANGUAGES, TESTS
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

pytestmark = pytest.mark.skipif("python" not in LANGUAGES, reason="TRUNNION_LANGS leaves out python")


def blocks(page):
    return re.findall(r"```python\n(.*?)```", (TESTS.parent / page).read_text(), re.DOTALL)


async def accept(*_):
    return ElicitResult(action="accept", content={"ok": True})


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_examples_do_what_the_pages_say(mode):
    program = [*blocks("docs/questions.md"), "make_build = reserve", blocks("README.md")[1], "mcp.run()"]
    server = StdioServerParameters(command=sys.executable, args=["-c", "\n".join(program)])

    async def exchange():
        async with Client(server, mode=mode, elicitation_callback=accept) as client:

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).content[0].text

            assert await call("wrong", item="tea") == "Order 2: accept"
            assert await call("right", item="tea") == "Order 3: accept"
            assert await call("deploy", service="web") == "deployed"
            assert await call("cart_owner", cart=await call("open_cart", owner="me")) == "me"

    asyncio.run(exchange())
