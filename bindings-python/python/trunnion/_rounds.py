"""The part of a context that reaches beyond one entry into a handler: questions, steps and tasks."""

from __future__ import annotations

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._json import JsonT, encode
from ._mistakes import awaited_on
from ._native import Call
from ._questions import (
    Approvers,
    Elicit,
    ElicitationResult,
    ElicitUrl,
    ListRoots,
    Sample,
    SampleOptions,
    read_answer,
    read_response,
)
from ._record import Record
from ._waiting import outcome_of, running_loop, suspension, wait_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._dispatch import Dispatcher

T = TypeVar("T")
Schema = Mapping[str, Any]
Messages = str | Sequence[Any]


class _Done:
    """Unlike a coroutine, it does not mind if it is never awaited."""

    def __await__(self) -> Generator[Any, None, None]:
        return asyncio.sleep(0).__await__()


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

    @property
    def task_id(self) -> str | None:
        """The task that the handler is running in."""
        return self._call.task_id

    @overload
    async def elicit(
        self, message: str, schema: type[T], *, key: str | None = None, approvers: Approvers = None
    ) -> ElicitationResult[T]: ...
    @overload
    async def elicit(
        self, message: str, schema: Schema, *, key: str | None = None, approvers: Approvers = None
    ) -> ElicitationResult[dict[str, Any]]: ...
    async def elicit(
        self, message: str, schema: Any, *, key: str | None = None, approvers: Approvers = None
    ) -> Any:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Asks the user to fill in a form: a dataclass, `TypedDict`, pydantic model or JSON Schema without
        nesting. Gives `action` and, if that is "accept", `data`. `approvers` are the subjects who answer in
        place of the caller, which takes a task.
        """
        return await self._ask(key, Elicit(message, schema, approvers=approvers))

    async def elicit_url(
        self,
        message: str,
        url: str,
        elicitation_id: str | None = None,
        *,
        key: str | None = None,
        approvers: Approvers = None,
    ) -> ElicitationResult[None]:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Asks the user to open a page. `elicitation_id` is accepted for ports; the engine makes its own.
        """
        answer: ElicitationResult[None] = await self._ask(key, ElicitUrl(message, url, approvers=approvers))
        return answer

    async def sample(
        self, messages: Messages, *, max_tokens: int, key: str | None = None, **options: Unpack[SampleOptions]
    ) -> Record:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Asks the client's model. Gives `role`, `content`, `model` and `stop_reason`.
        """
        answer: Record = await self._ask(key, Sample(messages, max_tokens=max_tokens, **options))
        return answer

    async def list_roots(self, *, key: str | None = None, approvers: Approvers = None) -> Record:
        """After this question the handler starts again from the top; put earlier effects in `step`.

        Gives the client's `roots`, each with a `uri`.
        """
        answer: Record = await self._ask(key, ListRoots(approvers=approvers))
        return answer

    async def ask(self, questions: Mapping[str, Any]) -> dict[str, Any]:
        """After these questions the handler starts again from the top; put earlier effects in `step`.

        Asks several of `Elicit`, `ElicitUrl`, `Sample` and `ListRoots` in one round. Gives answers by key.
        """
        await asyncio.sleep(0)
        return _ask_all(self._call, questions)

    @overload
    async def step(self, key: str, fn: Callable[[], Awaitable[JsonT]]) -> JsonT: ...
    @overload
    async def step(self, key: str, fn: Callable[[], JsonT]) -> JsonT: ...
    @overload
    async def step(self, key: str, fn: Callable[[], object]) -> object: ...
    async def step(self, key: str, fn: Callable[[], Any]) -> Any:
        """Calls `fn`, plain or async, unless an earlier entry did. Gives its result as JSON values.

        A client that sends a request twice makes it run twice. In a task, this returns once the result is in
        the store.
        """
        await asyncio.sleep(0)
        call, dispatcher = self._call, self._dispatcher
        with dispatcher.stepping(call):
            recorded = await outcome_of(call.step_get(key), dispatcher)
            if recorded is None:
                result = fn()
                text = encode(await result if inspect.isawaitable(result) else result)
                recorded = await outcome_of(call.step_put(key, text), dispatcher)
        # Read back, so that this entry sees exactly what later ones will.
        return json.loads(recorded or "")

    async def continue_as_task(self) -> None:
        """Makes the task of a tool with `defer_task`, in which the handler starts again from the top.

        There, and for a client that takes no task, it does nothing.
        """
        await asyncio.sleep(0)
        _continue_as_task(self._call)

    def set_status(self, message: str) -> Awaitable[None]:
        """Sets the task's status message at once, awaited or not. Outside a task it does nothing."""
        self._call.set_status(message)
        return _Done()

    async def _ask(self, key: str | None, question: Record) -> Any:
        await asyncio.sleep(0)
        return _ask(self._call, key, question)


awaited_on("", Rounds)


class SyncRounds:
    _call: Call
    _dispatcher: Dispatcher

    @overload
    def elicit(
        self, message: str, schema: type[T], *, key: str | None = None, approvers: Approvers = None
    ) -> ElicitationResult[T]: ...
    @overload
    def elicit(
        self, message: str, schema: Schema, *, key: str | None = None, approvers: Approvers = None
    ) -> ElicitationResult[dict[str, Any]]: ...
    def elicit(
        self, message: str, schema: Any, *, key: str | None = None, approvers: Approvers = None
    ) -> Any:
        """After this question the handler starts again from the top. See `Context.elicit`."""
        return _ask(self._call, key, Elicit(message, schema, approvers=approvers))

    def elicit_url(
        self,
        message: str,
        url: str,
        elicitation_id: str | None = None,
        *,
        key: str | None = None,
        approvers: Approvers = None,
    ) -> ElicitationResult[None]:
        """After this question the handler starts again from the top. See `Context.elicit_url`."""
        answer: ElicitationResult[None] = _ask(self._call, key, ElicitUrl(message, url, approvers=approvers))
        return answer

    def sample(
        self, messages: Messages, *, max_tokens: int, key: str | None = None, **options: Unpack[SampleOptions]
    ) -> Record:
        """After this question the handler starts again from the top. See `Context.sample`."""
        answer: Record = _ask(self._call, key, Sample(messages, max_tokens=max_tokens, **options))
        return answer

    def list_roots(self, *, key: str | None = None, approvers: Approvers = None) -> Record:
        """After this question the handler starts again from the top. See `Context.list_roots`."""
        answer: Record = _ask(self._call, key, ListRoots(approvers=approvers))
        return answer

    def ask(self, questions: Mapping[str, Any]) -> dict[str, Any]:
        """After these questions the handler starts again from the top. See `Context.ask`."""
        return _ask_all(self._call, questions)

    @overload
    def step(self, key: str, fn: Callable[[], Awaitable[JsonT]]) -> JsonT: ...
    @overload
    def step(self, key: str, fn: Callable[[], JsonT]) -> JsonT: ...
    @overload
    def step(self, key: str, fn: Callable[[], object]) -> object: ...
    def step(self, key: str, fn: Callable[[], Any]) -> Any:
        """See `Context.step`. An async `fn` runs on the serving loop, while this thread waits for it."""
        call, loop = self._call, self._dispatcher.loop
        if call.task_id and running_loop() is loop:
            raise TypeError("on the event loop, a task's step needs `await ctx.step(...)`")
        recorded = wait_for(call.step_get(key))
        if recorded is None:
            result = fn()
            text = encode(_wait_from_thread(result, loop) if inspect.isawaitable(result) else result)
            recorded = wait_for(call.step_put(key, text))
        return json.loads(recorded or "")

    def continue_as_task(self) -> None:
        """After this the handler starts again from the top. See `Context.continue_as_task`."""
        _continue_as_task(self._call)

    def set_status(self, message: str) -> None:
        self._call.set_status(message)


def _ask(call: Call, key: str | None, question: object) -> Any:
    answer = call.ask(key, encode(question))
    if answer is None:
        raise suspension()
    return read_answer(question, answer)


def _ask_all(call: Call, questions: Mapping[str, Any]) -> dict[str, Any]:
    answers = {key: call.ask(key, encode(question)) for key, question in questions.items()}
    given = {key: answer for key, answer in answers.items() if answer is not None}
    if len(given) < len(answers):
        raise suspension()
    return {key: read_answer(questions[key], answer) for key, answer in given.items()}


def _continue_as_task(call: Call) -> None:
    if not call.continue_as_task():
        raise suspension()


def _wait_from_thread(work: Awaitable[Any], loop: asyncio.AbstractEventLoop) -> Any:
    async def wait() -> Any:
        return await work

    if running_loop() is loop:
        if inspect.iscoroutine(work):
            work.close()
        raise TypeError("on the event loop, an async step needs `await ctx.step(...)`")
    return asyncio.run_coroutine_threadsafe(wait(), loop).result()
