"""The server: its options, its catalog, and the ways to run it."""

from __future__ import annotations

import functools
import itertools
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, overload

from . import _access, _middleware, _native, _porting, _results, _sealing
from ._asgi import Application, AsgiApp
from ._context import LifespanT
from ._definitions import (
    F,
    Function,
    GuardedOptions,
    HandlerOptions,
    PromptOptions,
    ResourceOptions,
    ToolOptions,
    checked,
    decorator,
    fields_of,
    named_decorator,
    take_completers,
    variables_of,
)
from ._dispatch import Dispatcher
from ._hooks import Hook
from ._json import as_protocol_value, encode
from ._mistakes import explain_await, nearest
from ._mount import Mount
from ._observing import AuditSink
from ._porting import refuse_transport_keywords
from ._record import Record, from_wire, wire_fields
from ._results import Finish
from ._run import Run
from ._signature import Invoke, Signature
from ._waiting import outcome_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Transport = Literal["stdio", "streamable-http"]

_OWN_KEYWORDS = ("lifespan", "state_codec", "state_principal", "token_verifier", "middleware", "audit_sink")
_RUN_KEYWORDS = ("transport", "host", "port")


class MCPServer(Generic[LifespanT]):
    """An MCP server. `options` are those of the configuration file, with a dict for each section.

    `lifespan` takes the server and gives an async context manager, which is held open while serving.
    `state_codec` replaces the encryption of request state. `state_principal` takes a call's context, and
    names the caller to whom state and handles are bound, or gives None for nobody.
    `token_verifier` makes every request need a token, and checks those that `auth` does not know.
    Each of `middleware` is `async fn(ctx, call_next)`, and wraps every entry into a handler, the first
    outermost. `audit_sink`, plain or async, gets each event of the audit trail as a dict.
    """

    def __init__(
        self,
        name: str | None = None,
        *refused: NoReturn,
        lifespan: Callable[[MCPServer[LifespanT]], AbstractAsyncContextManager[LifespanT]] | None = None,
        state_codec: _sealing.RequestStateCodec | None = None,
        state_principal: _sealing.StatePrincipal | None = None,
        token_verifier: _access.TokenVerifier | Callable[[str], Any] | None = None,
        middleware: Sequence[_middleware.Middleware] | None = None,
        audit_sink: AuditSink | None = None,
        **options: Any,
    ) -> None:
        if refused:  # The second is the instructions in some SDKs, and the title in others.
            raise TypeError('only the name goes by position; write instructions="..." or title="..."')
        _porting.refuse_keywords(options, _porting.CONSTRUCTOR_KEYWORDS)
        given = {"name": name, **options, "state": _sealing.with_text_secrets(options.get("state"))}.items()
        try:
            self._native = _native.Server(
                encode({key: as_protocol_value(v) for key, v in given if v is not None})
            )
        except (TypeError, ValueError):
            _explain_keywords(options)
            raise
        if script := getattr(sys.modules.get("__main__"), "__file__", None):
            self._native.set_script(script)
        self._lifespan = lifespan
        self._handlers: dict[int, tuple[Invoke, Finish]] = {}
        self._numbers = itertools.count()
        self._dispatcher: Dispatcher | None = None
        if state_codec is not None:
            self._native.set_state_codec(*map(self._keep, _sealing.codec_hooks(state_codec)))
        if state_principal is not None:
            self._native.set_state_principal(self._keep(_sealing.principal_hook(state_principal)))
        if token_verifier is not None:
            self._native.set_token_verifier(self._keep(_access.verifier_hook(token_verifier)))
        # These work for the engine, and so get no request's context variables.
        self._hooks = frozenset(self._handlers)
        self._middleware = _middleware.checked(middleware or ())
        self._audit_sink = audit_sink
        if audit_sink is not None:
            if not callable(audit_sink):
                raise TypeError("audit_sink must be a function")
            self._native.send_audit()

    if not TYPE_CHECKING:  # A checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            raise _porting.missing_attribute(self, name, _porting.SERVER_ATTRIBUTES)

    @property
    def name(self) -> str:
        return self._native.name

    @overload
    def tool(self, name: F, /) -> F: ...
    @overload
    def tool(self, name: str | None = None, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, name: Any = None, **options: Any) -> Any:
        """Registers the decorated function as a tool. The brackets are optional."""
        return decorator(self.add_tool, name, options)

    def add_tool(self, fn: Function, name: str | None = None, **options: Unpack[ToolOptions]) -> None:
        """Registers a tool, whose schemas come from its type hints and description from its docstring."""
        signature = Signature(fn)
        fields = fields_of(signature, name, options, ToolOptions)
        if fields.get("task") and not (signature.is_async or fields.get("run_in_thread", True)):
            raise TypeError(f"{signature.name}: with run_in_thread=False, a task would block the event loop")
        schema, invoke = signature.by_name(has_own_schema="input_schema" in fields)
        if "input_schema" not in fields:
            signature.warn_of_missing_hints()
            fields["input_schema"] = schema
        is_structured = fields.pop("structured_output", None)
        finish = _results.finish_tool
        if "output_schema" not in fields:
            if is_structured is False:
                finish = _results.finish_unstructured_tool
            else:
                fields["return_schema"] = signature.return_schema(is_demanded=bool(is_structured))
        self._add("tool", signature, fields, invoke, finish)

    def resource(self, uri: str = "", **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Registers the decorated function as a resource, or as a template if `uri` has `{variables}`."""
        return named_decorator(self.add_resource, uri, options, '@mcp.resource("notes://today")')

    def add_resource(self, fn: Function, uri: str, **options: Unpack[ResourceOptions]) -> None:
        """Registers a resource or template. Its function returns text, bytes or a JSON value."""
        signature = Signature(fn)
        fields = fields_of(signature, options.get("name"), options, ResourceOptions)
        schema, invoke = signature.by_name()
        variables = variables_of(uri)
        for name in schema.get("required", ()):
            if name not in variables:
                raise TypeError(f"{signature.name}: parameter {name!r} is not a variable of {uri}")
        owner = {"uri_template" if "{" in uri else "uri": uri}
        fields |= owner | {"input_schema": schema if variables else None}
        completers = take_completers(fields, variables)
        self._add("resource", signature, fields, invoke, _results.finish)
        self._add_completers(owner, completers)

    @overload
    def prompt(self, name: F, /) -> F: ...
    @overload
    def prompt(self, name: str | None = None, **options: Unpack[PromptOptions]) -> Callable[[F], F]: ...
    def prompt(self, name: Any = None, **options: Any) -> Any:
        """Registers the decorated function as a prompt. The brackets are optional."""
        return decorator(self.add_prompt, name, options)

    def add_prompt(self, fn: Function, name: str | None = None, **options: Unpack[PromptOptions]) -> None:
        """Registers a prompt. Its function returns text, a message, or a list of those."""
        signature = Signature(fn)
        fields = fields_of(signature, name, options, PromptOptions)
        fields["input_schema"], invoke = signature.by_name()
        completers = take_completers(fields, list(fields["input_schema"]["properties"]))
        self._add("prompt", signature, fields, invoke, _results.finish_prompt)
        self._add_completers({"prompt": fields["name"]}, completers)

    @overload
    def completion(self, fn: F, /) -> F: ...
    @overload
    def completion(self, /, **options: Unpack[HandlerOptions]) -> Callable[[F], F]: ...
    def completion(self, fn: Any = None, /, **options: Any) -> Any:
        """Registers `fn(ref, argument, context)` for every argument that has no completer of its own."""

        def add(fn: Function, _: object, **options: Any) -> None:
            signature = Signature(fn)
            invoke = signature.for_completion(of_one_argument=False)
            self._add("completion", signature, checked(options, HandlerOptions), invoke, _results.finish)

        return decorator(add, fn, options)

    def method(self, name: str, **options: Unpack[GuardedOptions]) -> Callable[[F], F]:
        """Registers a JSON-RPC method, whose function takes `params` by name and returns an object."""
        return named_decorator(self.add_method, name, options, '@mcp.method("notes/count")')

    def add_method(self, fn: Function, name: str, **options: Unpack[GuardedOptions]) -> None:
        """Registers a JSON-RPC method."""
        signature = Signature(fn)
        schema, invoke = signature.by_name()
        fields = checked(options, GuardedOptions) | {"name": name, "input_schema": schema}
        self._add("method", signature, fields, invoke, _results.finish)

    def remove_tool(self, name: str) -> bool:
        """Tells whether there was such a tool. Its running calls go on."""
        return self._remove("tool", name)

    def remove_resource(self, uri: str) -> bool:
        """Tells whether there was such a resource or template."""
        return self._remove("resource", uri)

    def remove_prompt(self, name: str) -> bool:
        """Tells whether there was such a prompt."""
        return self._remove("prompt", name)

    def remove_method(self, name: str) -> bool:
        """Tells whether there was such a method."""
        return self._remove("method", name)

    def notify_tools_changed(self) -> None:
        """Tells clients to list again. Adding and removing do so by themselves."""
        self._native.notify_list_changed("tool")

    def notify_prompts_changed(self) -> None:
        self._native.notify_list_changed("prompt")

    def notify_resources_changed(self) -> None:
        self._native.notify_list_changed("resource")

    def notify_resource_updated(self, uri: object) -> None:
        """Tells the clients that subscribed to this resource that it changed."""
        self._native.notify_resource_updated(str(uri))

    def calls(self) -> list[Record]:
        """The calls in progress, and the tasks that are running here.

        Each has `id`, `kind`, `name`, `request_id`, `protocol_version`, `state`, `elapsed` and `task_id`.
        """
        calls: list[Record] = from_wire(json.loads(self._native.calls()))
        return calls

    def cancel_call(self, id: int) -> bool:
        """Cancels one of `calls()`, whose client gets an error. Tells whether it could be cancelled."""
        return self._native.cancel_call(id)

    async def task_log(self, id: str) -> list[Record] | None:
        """What has happened to a task, whoever owns it, or None if it is unknown or has expired.

        Each event has `type`, `at` in Unix milliseconds, `key`, `by` and `reason`. A store that is away
        raises `ToolError`.
        """
        log = await outcome_of(self._native.task_log(id), self._dispatcher)
        return None if log is None else [from_wire(event) for event in json.loads(log)]

    def run(
        self,
        transport: Transport = "stdio",
        *,
        host: str | None = None,
        port: int | None = None,
        **refused: NoReturn,
    ) -> None:
        """Serves until SIGINT, SIGTERM or the end of stdio's input. HTTP is at 127.0.0.1:8000 by default.

        At the end of input the process is ended two seconds after this returns, if it is still there.
        """
        refuse_transport_keywords(refused, _RUN_KEYWORDS)
        Run(self, transport, host, port).serve_blocking()

    async def run_async(
        self,
        transport: Transport = "stdio",
        *,
        host: str | None = None,
        port: int | None = None,
        **refused: NoReturn,
    ) -> None:
        """Serves on the running loop, leaving signals and the process alone. Cancelling it drains calls."""
        refuse_transport_keywords(refused, _RUN_KEYWORDS)
        await Run(self, transport, host, port).serve()

    explain_await(run_async, "write `await mcp.run_async()`, or `mcp.run()` outside an event loop")

    def streamable_http_app(self, *, streamable_http_path: str | None = None, **refused: NoReturn) -> AsgiApp:
        """An ASGI application, with the endpoint at this path, or else `http.path`, below its mount.

        It starts on its first request. All of a server's applications share their sessions and limits.
        """
        refuse_transport_keywords(refused, ["streamable_http_path"])
        return Application(self._mount, streamable_http_path)

    async def __aenter__(self) -> None:
        """For a parent application's lifespan: enters the server's own, and recovers its tasks."""
        await self._mount.enter()

    async def __aexit__(self, *_: object) -> None:
        """Lets mounted calls finish within `limits.drain`, hands back tasks, and leaves the lifespan."""
        await self._mount.leave()

    @property
    def session_manager(self) -> _SessionManager:
        """For ports: `async with mcp.session_manager.run()` is `async with mcp`."""
        return _SessionManager(self)

    @functools.cached_property
    def _mount(self) -> Mount:
        return Mount(self)

    def _add(self, kind: str, of: Signature, fields: dict[str, Any], invoke: Invoke, finish: Finish) -> None:
        may_use_thread = fields.pop("run_in_thread", True)
        in_thread = may_use_thread and not of.is_async
        visible, replace = fields.pop("visible", None), bool(fields.pop("replace", False))
        test = None if visible is None else _access.visible_hook(visible, may_use_thread=may_use_thread)
        definition = encode(wire_fields(fields))
        if self._middleware:
            invoke, in_thread = _middleware.around(invoke, self._middleware, in_thread=in_thread), False
        handler = self._keep(Hook(invoke, finish, in_thread))
        try:
            self._native.define(
                kind, definition, handler, None if test is None else self._keep(test), replace
            )
        finally:
            self._forget_released()

    def _keep(self, hook: Hook) -> tuple[int, bool]:
        number = next(self._numbers)
        self._handlers[number] = (hook.invoke, hook.finish)
        return number, hook.in_thread

    def _add_completers(
        self, owner: dict[str, Any], completers: list[tuple[Signature, dict[str, Any], Invoke]]
    ) -> None:
        for signature, fields, invoke in completers:
            self._add("completion", signature, owner | fields, invoke, _results.finish)

    def _remove(self, kind: str, key: str) -> bool:
        removed = self._native.remove(kind, key)
        self._forget_released()
        return removed

    def _forget_released(self) -> None:
        for number in self._native.take_released():
            del self._handlers[number]


class _SessionManager:
    def __init__(self, server: MCPServer) -> None:
        self._server = server

    def run(self) -> AbstractAsyncContextManager[None]:
        return self._server


def _explain_keywords(options: Mapping[str, Any]) -> None:
    """The engine suggests its own options, but does not know this package's."""
    for name in options:
        if meant := nearest(name, _OWN_KEYWORDS, 0.8):
            raise TypeError(f"unknown option {name!r}; the nearest is {meant!r}") from None
    if not isinstance(options.get("auth") or {}, Mapping):
        raise TypeError(
            'auth is a dict, as in auth={"resource": ..., "jwt": {"issuer": ...}}; '
            "a function that checks tokens goes in token_verifier="
        ) from None
