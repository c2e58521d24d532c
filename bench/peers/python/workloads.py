"""The tool that each `--workload` adds. The two libraries' contexts agree in all that is used here."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp_types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from pydantic import BaseModel

sys.path.append(str(Path(__file__).parents[2] / "servers"))
from orders import invoice

REPORTS = 100


class Person(BaseModel):
    name: str


QUESTION = ElicitRequest(
    params=ElicitRequestFormParams(message="What is your name?", requested_schema=Person.model_json_schema())
)


def tool(workload: str, context: type[Any]) -> Callable[..., Any]:
    """`context` is the class by which the library knows that parameter."""

    def plain(text: str) -> str:
        return text

    async def count(text: str, ctx: context) -> str:
        for done in range(1, REPORTS + 1):
            await ctx.report_progress(done, REPORTS)
        return text

    # Both libraries seal the state, and bind it to the request.
    async def greet(text: str, ctx: context) -> str | InputRequiredResult:
        answer = (ctx.input_responses or {}).get("who")
        if ctx.request_state != "asked" or not isinstance(answer, ElicitResult):
            return InputRequiredResult(input_requests={"who": QUESTION}, request_state="asked")
        return f"{text} {Person.model_validate(answer.content).name}" if answer.action == "accept" else text

    return {"nested": invoice, "plain": plain, "progress": count, "question": greet}[workload]
