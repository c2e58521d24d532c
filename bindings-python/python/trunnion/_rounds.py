"""The part of a context that reaches beyond one entry into a handler: questions and steps."""

from __future__ import annotations

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._content import Record
from ._json import encode
from ._native import Call
from ._questions import (
    Elicit,
    ElicitationResult,
    ElicitUrl,
    ListRoots,
    Sample,
    SampleOptions,
    read_answer,
    read_response,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._dispatch import Dispatcher

T = TypeVar("T")
Schema = Mapping[str, Any]
Messages = str | Sequence[Any]


class Suspended(BaseException):
    """Unwinds a handler whose question has no answer yet. Catching it does not stop the question."""


class Rounds:
    __slots__ = ("_call", "_dispatcher")

    _call: Call
    _dispatcher: Dispatcher

    @property
    def input_responses(self) -> dict[str, Record] | None:
        """The answers to an `InputRequiredResult`, by key. Only their shape has been checked."""
        answers = self._call.input_responses()
        return None if answers is None else {key: read_response(one) for key, one in answers.items()}

    @property
    def request_state(self) -> str | None:
        """The state of the `InputRequiredResult` that the handler returned last time."""
        return self._call.request_state()

    @overload
    async def elicit(
        self, message: str, schema: type[T], *, key: str | None = None
    ) -> ElicitationResult[T]: ...
    @overload
    async def elicit(
        self, message: str, schema: Schema, *, key: str | None = None
    ) -> ElicitationResult[dict[str, Any]]: ...
    async def elicit(self, message: str, schema: Any, *, key: str | None = None) -> Any:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Asks the user to fill in a form: a dataclass, `TypedDict`, pydantic model or JSON Schema without
        nesting. Gives `action` and, if that is "accept", `data`.
        """
        return await self._ask(key, Elicit(message, schema))

    async def elicit_url(
        self, message: str, url: str, elicitation_id: str | None = None, *, key: str | None = None
    ) -> ElicitationResult[None]:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Asks the user to open a page. `elicitation_id` is accepted for ports; the engine makes its own.
        """
        answer: ElicitationResult[None] = await self._ask(key, ElicitUrl(message, url))
        return answer

    async def sample(
        self, messages: Messages, *, max_tokens: int, key: str | None = None, **options: Unpack[SampleOptions]
    ) -> Record:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Asks the client's model. Gives `role`, `content`, `model` and `stop_reason`.
        """
        answer: Record = await self._ask(key, Sample(messages, max_tokens=max_tokens, **options))
        return answer

    async def list_roots(self, *, key: str | None = None) -> Record:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Gives the client's `roots`, each with a `uri`.
        """
        answer: Record = await self._ask(key, ListRoots())
        return answer

    async def ask(self, questions: Mapping[str, Any]) -> dict[str, Any]:
        """After these questions the handler starts again from the top; put earlier effects in `step`.

        Asks several of `Elicit`, `ElicitUrl`, `Sample` and `ListRoots` in one round. Gives answers by key.
        """
        await asyncio.sleep(0)
        return _ask_all(self._call, questions)

    async def step(self, key: str, fn: Callable[[], Any]) -> Any:
        """Calls `fn`, plain or async, unless an earlier entry did. Gives its result as JSON values.

        A client that sends a request twice makes it run twice.
        """
        await asyncio.sleep(0)
        if (recorded := _recorded(self._call, key)) is not None:
            return json.loads(recorded)
        result = fn()
        if not inspect.isawaitable(result):
            return _record(self._call, key, result)
        with self._dispatcher.stepping(self._call):
            return _record(self._call, key, await result)

    async def _ask(self, key: str | None, question: Record) -> Any:
        await asyncio.sleep(0)
        return _ask(self._call, key, question)


class SyncRounds:
    _call: Call
    _dispatcher: Dispatcher

    @overload
    def elicit(self, message: str, schema: type[T], *, key: str | None = None) -> ElicitationResult[T]: ...
    @overload
    def elicit(
        self, message: str, schema: Schema, *, key: str | None = None
    ) -> ElicitationResult[dict[str, Any]]: ...
    def elicit(self, message: str, schema: Any, *, key: str | None = None) -> Any:
        """After this question the handler starts again from the top. See `Context.elicit`."""
        return _ask(self._call, key, Elicit(message, schema))

    def elicit_url(
        self, message: str, url: str, elicitation_id: str | None = None, *, key: str | None = None
    ) -> ElicitationResult[None]:
        """After this question the handler starts again from the top. See `Context.elicit_url`."""
        answer: ElicitationResult[None] = _ask(self._call, key, ElicitUrl(message, url))
        return answer

    def sample(
        self, messages: Messages, *, max_tokens: int, key: str | None = None, **options: Unpack[SampleOptions]
    ) -> Record:
        """After this question the handler starts again from the top. See `Context.sample`."""
        answer: Record = _ask(self._call, key, Sample(messages, max_tokens=max_tokens, **options))
        return answer

    def list_roots(self, *, key: str | None = None) -> Record:
        """After this question the handler starts again from the top. See `Context.list_roots`."""
        answer: Record = _ask(self._call, key, ListRoots())
        return answer

    def ask(self, questions: Mapping[str, Any]) -> dict[str, Any]:
        """After these questions the handler starts again from the top. See `Context.ask`."""
        return _ask_all(self._call, questions)

    def step(self, key: str, fn: Callable[[], Any]) -> Any:
        """See `Context.step`. An async `fn` runs on the serving loop, while this thread waits for it."""
        if (recorded := _recorded(self._call, key)) is not None:
            return json.loads(recorded)
        result = fn()
        if inspect.isawaitable(result):
            result = _wait_from_thread(result, self._dispatcher.loop)
        return _record(self._call, key, result)


def _ask(call: Call, key: str | None, question: object) -> Any:
    answer = call.ask(key, encode(question))
    if answer is None:
        raise _suspension()
    return read_answer(question, answer)


def _ask_all(call: Call, questions: Mapping[str, Any]) -> dict[str, Any]:
    answers = {key: call.ask(key, encode(question)) for key, question in questions.items()}
    given = {key: answer for key, answer in answers.items() if answer is not None}
    if len(given) < len(answers):
        raise _suspension()
    return {key: read_answer(questions[key], answer) for key, answer in given.items()}


def _recorded(call: Call, key: str) -> str | None:
    may_go_on, result = call.step_get(key)
    if not may_go_on:
        raise _suspension()
    return result


def _record(call: Call, key: str, result: object) -> Any:
    call.step_put(key, encode(result))
    # Read back, so that this entry sees exactly what later ones will.
    return json.loads(_recorded(call, key) or "")


def _suspension() -> Suspended:
    # Of several tasks that ask, the handler unwinds at the first. asyncio would report the others as lost.
    if _running_loop() and (task := asyncio.current_task()):
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
    return Suspended("the handler starts again once the client has answered")


def _wait_from_thread(work: Awaitable[Any], loop: asyncio.AbstractEventLoop) -> Any:
    async def wait() -> Any:
        return await work

    if _running_loop() is loop:
        if inspect.iscoroutine(work):
            work.close()
        raise TypeError("on the event loop, an async step needs `await ctx.step(...)`")
    return asyncio.run_coroutine_threadsafe(wait(), loop).result()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
