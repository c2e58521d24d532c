"""What a handler can ask its client, and what it gets back."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, TypedDict, TypeVar

from . import _convert
from ._content import UserMessage
from ._errors import ArgumentError, ToolError
from ._hints import Scope, Shape, Shapes, calling_locals
from ._json import as_protocol_value
from ._mistakes import refuse_unknown
from ._record import Record, from_wire, wire_fields

T = TypeVar("T")
Approvers = Sequence[str] | None


class _Elicitation:
    action: str
    data: Any = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(data={self.data!r})"


class AcceptedElicitation(_Elicitation, Generic[T]):
    """The user filled in the form, or agreed to open the page."""

    action: Literal["accept"] = "accept"
    data: T

    def __init__(self, data: T) -> None:
        self.data = data


class DeclinedElicitation(_Elicitation):
    """The user said no."""

    action: Literal["decline"] = "decline"
    data: None


class CancelledElicitation(_Elicitation):
    """The user dismissed the question."""

    action: Literal["cancel"] = "cancel"
    data: None


ElicitationResult: TypeAlias = AcceptedElicitation[T] | DeclinedElicitation | CancelledElicitation


class SampleOptions(TypedDict, total=False):
    system_prompt: str | None
    include_context: Literal["none", "thisServer", "allServers"] | None
    temperature: float | None
    stop_sequences: Sequence[str] | None
    metadata: Mapping[str, Any] | None
    model_preferences: Any
    tools: Sequence[Any] | None
    tool_choice: Any
    approvers: Approvers


class _ElicitationRequest(Record):
    __slots__ = ("_convert",)

    def __init__(self, convert: _convert.Convert, approvers: Approvers, **params: Any) -> None:
        super().__init__(method="elicitation/create", params=wire_fields(params), approvers=approvers)
        self._convert = convert

    def _read(self, answer: dict[str, Any]) -> ElicitationResult[Any]:
        if answer["action"] != "accept":
            return DeclinedElicitation() if answer["action"] == "decline" else CancelledElicitation()
        try:
            return AcceptedElicitation(self._convert(answer.get("content") or {}))
        except ArgumentError as fault:
            place = fault.pointer and f" at {fault.pointer}"
            raise ToolError(f"Invalid answer{place}: {fault}") from None


class Elicit(_ElicitationRequest):
    """A form, from a dataclass, a `TypedDict`, a pydantic model or a JSON Schema. It cannot nest.

    Any question takes `approvers`: the subjects who answer it, inside a task, in place of the caller.
    """

    __slots__ = ()

    def __init__(
        self, message: str, schema: type | Mapping[str, Any], *, approvers: Approvers = None
    ) -> None:
        form, convert = (schema, _convert.unchanged) if isinstance(schema, Mapping) else _form(schema)
        super().__init__(convert, approvers, message=message, requested_schema=form)


class ElicitUrl(_ElicitationRequest):
    """A page for the user to open. Accepting shows consent, and not that anything was done there."""

    __slots__ = ()

    def __init__(self, message: str, url: str, *, approvers: Approvers = None) -> None:
        super().__init__(lambda _: None, approvers, mode="url", message=message, url=url)


class Sample(Record):
    """A request to the client's model. Text stands for a message from the user."""

    __slots__ = ()

    def __init__(self, messages: str | Sequence[Any], *, max_tokens: int, **options: Any) -> None:
        refuse_unknown(options, SampleOptions.__optional_keys__)
        given = [messages] if isinstance(messages, str) else messages
        said = [UserMessage(message) if isinstance(message, str) else message for message in given]
        approvers = options.pop("approvers", None)
        params = wire_fields({"messages": said, "max_tokens": max_tokens, **options})
        super().__init__(method="sampling/createMessage", params=params, approvers=approvers)


class ListRoots(Record):
    """A request for the client's roots."""

    __slots__ = ()

    def __init__(self, *, approvers: Approvers = None) -> None:
        super().__init__(method="roots/list", params={}, approvers=approvers)


class InputRequiredResult(Record):
    """A round built by hand. The handler that returns it starts again from the top.

    It then finds the answers in `ctx.input_responses`, and the state in `ctx.request_state`.
    """

    __slots__ = ()

    def __init__(
        self, *, input_requests: Mapping[str, Any] | None = None, request_state: str | None = None
    ) -> None:
        requests = input_requests and {key: as_protocol_value(one) for key, one in input_requests.items()}
        super().__init__(input_requests=requests, request_state=request_state)


class _ElicitResult(Record):
    __slots__ = ()

    @property
    def content(self) -> dict[str, Any] | None:
        """The user's own fields, which stay in a plain dict."""
        return self._fields.get("content")


def read_response(answer: dict[str, Any]) -> Record:
    record: Record = from_wire(answer, _ElicitResult if "action" in answer else Record)
    return record


def read_answer(question: object, answer: dict[str, Any]) -> Any:
    return question._read(answer) if isinstance(question, _ElicitationRequest) else read_response(answer)


# Every entry into a handler asks its questions anew, and deriving a model's schema is slow.
@functools.lru_cache(maxsize=256)
def _form(cls: type) -> Shape:
    return Shapes(Scope(cls, calling_locals())).of(cls)
