"""The tool that each `--workload` adds."""

from dataclasses import dataclass

from orders import invoice
from trunnion import Context

REPORTS = 100


@dataclass
class Person:
    name: str


def plain(text: str) -> str:
    return text


async def count(text: str, ctx: Context) -> str:
    for done in range(1, REPORTS + 1):
        await ctx.report_progress(done, REPORTS)
    return text


async def greet(text: str, ctx: Context) -> str:
    answer = await ctx.elicit("What is your name?", Person)
    return f"{text} {answer.data.name}" if answer.action == "accept" else text


TOOLS = {"nested": invoice, "plain": plain, "progress": count, "question": greet}
