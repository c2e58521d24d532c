"""What is Python's own in a mount. tests/mounts drives whole applications from outside."""

import asyncio
import contextlib
import contextvars
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import typing
import weakref
from collections.abc import Callable

import httpx2
import pytest
import uvicorn
from fastapi import FastAPI
from harness.processes import eventually, free_port
from starlette.applications import Starlette
from starlette.authentication import SimpleUser, UnauthenticatedUser
from starlette.routing import Mount, Route
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from trunnion import Client, Context, MCPServer, Principal

REVISION = "2026-07-28"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
ACCEPT = {"Accept": "application/json, text/event-stream"}
who = contextvars.ContextVar("who", default="nobody")


def request(method, params, capabilities=None, **headers):
    meta = {
        "io.modelcontextprotocol/protocolVersion": REVISION,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
    }
    headers |= ACCEPT | {"Mcp-Protocol-Version": REVISION, "Mcp-Method": method}
    if "name" in params:
        headers["Mcp-Name"] = params["name"]
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    return {"json": body, "headers": headers}


def call(name="hello", **options):
    return request("tools/call", {"name": name}, **options)


def text_of(response):
    assert response.status_code == 200, response.text
    message = json.loads(response.text.rpartition("data:")[2])
    return message["result"]["content"][0]["text"]


def connect(app):
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost")


@contextlib.asynccontextmanager
async def on_uvicorn(app, **options):
    web = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, lifespan="off", **options))
    serving = asyncio.create_task(web.serve())
    while not (web.started or serving.done()):
        await asyncio.sleep(0.01)
    port = 80 if "uds" in options else web.servers[0].sockets[0].getsockname()[1]
    transport = httpx2.AsyncHTTPTransport(uds=options.get("uds"))
    try:
        async with httpx2.AsyncClient(
            transport=transport, base_url=f"http://127.0.0.1:{port}", timeout=60
        ) as client:
            yield client
    finally:
        web.should_exit = True
        await serving


def naming(app, make=str):
    async def middleware(scope, receive, send):
        who.set(make(dict(scope["headers"]).get(b"who", b"").decode()))
        await app(scope, receive, send)

    return middleware


@pytest.fixture
def events():
    return []


@pytest.fixture
def mcp(events):
    @contextlib.asynccontextmanager
    async def lifespan(_):
        events.append("entered")
        try:
            yield asyncio.get_running_loop()
        finally:
            events.append("left")

    mcp = MCPServer("test", lifespan=lifespan, store={"url": "memory:"})

    @mcp.tool
    async def hello(ctx: Context) -> str:
        assert ctx.lifespan_context is asyncio.get_running_loop()
        return "hello"

    return mcp


def test_the_endpoint_is_where_the_application_puts_it(mcp):
    app, own = mcp.streamable_http_app(), mcp.streamable_http_app(streamable_http_path="/r pc")
    at_root = mcp.streamable_http_app(streamable_http_path="/")
    nested = Mount("/v1", routes=[Route("/tools", app), Mount("/deep", app)])
    sub = FastAPI()
    sub.add_route("/tools", app)
    sub.mount("/deep", app)
    routes = [
        Mount("/sub", sub),
        Route("/tools", app),
        Mount("/café 100%", app),
        Mount("/own", own),
        Mount("/root", at_root),
        nested,
    ]
    for parent in (Starlette(routes=routes), FastAPI(routes=routes)):
        client = TestClient(parent)
        for path in ("/tools", "/café 100%25/mcp", "/own/r pc", "/root/", "/v1/tools", "/v1/deep/mcp?a=b"):
            assert text_of(client.post(path, **call())) == "hello", path
        for path in ("/sub/tools", "/sub/deep/mcp"):
            assert text_of(client.post(path, **call())) == "hello", path
        for path in ("/own/mcp", "/v1/deep/x", "/own/tools", "/v1/deep/tools", "/sub/deep/tools"):
            assert client.post(path, **call()).status_code == 404, path


@pytest.mark.parametrize("prefix", ["", "/api"])
@pytest.mark.parametrize("own", [None, "/"])
def test_a_mount_has_one_path_with_at_most_one_slash_after_it(mcp, prefix, own):
    parent = FastAPI()
    parent.mount(prefix, mcp.streamable_http_app(streamable_http_path=own))
    paths = ["/", "//", "/mcp", "/mcp/", "/mcp//", "/mcp///", "//mcp"]
    with TestClient(parent) as client:
        statuses = {
            one: client.post(f"http://testserver{prefix}{one}", **call()).status_code for one in paths
        }
    assert statuses == dict.fromkeys(paths, 404) | dict.fromkeys([own] if own else ["/mcp", "/mcp/"], 200)


def test_the_application_is_typed_as_a_plain_callable():
    assert typing.get_origin(typing.get_type_hints(MCPServer.streamable_http_app)["return"]) is Callable


async def test_a_client_that_leaves_early_is_no_fault_to_middleware(mcp, caplog):
    started, cancelled, statuses = asyncio.Event(), asyncio.Event(), []
    parent = FastAPI()
    parent.mount("/api", mcp.streamable_http_app())

    @parent.middleware("http")
    async def note(request, call_next):
        response = await call_next(request)
        statuses.append(response.status_code)
        return response

    @mcp.tool
    async def wait():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async with mcp, on_uvicorn(parent) as client:
        asking = asyncio.create_task(client.post("/api/mcp", **call("wait")))
        await started.wait()
        asking.cancel()
        await cancelled.wait()
    assert (statuses, [one for one in caplog.records if one.levelname == "ERROR"]) == ([499], [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a Unix socket")
async def test_host_is_checked_on_a_unix_socket(mcp):
    with tempfile.TemporaryDirectory() as folder:
        async with mcp, on_uvicorn(mcp.streamable_http_app(), uds=f"{folder}/s") as client:
            assert text_of(await client.post("/mcp", **call())) == "hello"
            assert (await client.post("/mcp", **call(Host="other.example"))).status_code == 403


@pytest.mark.parametrize(("proxy", "scheme"), [("127.0.0.1", "https"), ("192.0.2.7", "http")])
async def test_without_uvicorns_proxy_headers_the_peer_is_the_connections(proxy, scheme):
    mcp = MCPServer(token_verifier=lambda _: None, http={"trusted_proxies": [proxy]})
    forwarded = {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}
    async with mcp, on_uvicorn(mcp.streamable_http_app(), proxy_headers=False) as client:
        refusal = await client.post("/mcp", **call(**forwarded))
    assert f'"{scheme}://127.0.0.1' in refusal.headers["WWW-Authenticate"]


@pytest.mark.filterwarnings("ignore:The `root_path` parameter")
@pytest.mark.parametrize("path", ["/api/mcp", "/edge/api/mcp"])
def test_a_challenge_names_the_public_path_behind_a_proxy(path):
    parent = FastAPI(root_path="/edge")
    parent.mount("/api", MCPServer(token_verifier=lambda _: None).streamable_http_app())
    challenge = TestClient(parent).post(path, **call()).headers["WWW-Authenticate"]
    assert challenge.endswith('/.well-known/oauth-protected-resource/edge/api/mcp"')


def test_a_session_survives_a_loop_for_each_request(mcp, events):
    client = TestClient(mcp.streamable_http_app(), headers=ACCEPT)
    params = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    opened = client.post("/mcp", json={"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
    client.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
    for id in (1, 2):
        body = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "hello"}}
        assert text_of(client.post("/mcp", json=body)) == "hello"
    assert events == ["entered", "left"] * 3


def test_it_moves_on_from_a_loop_that_was_only_stopped(mcp, events):
    async def once():
        return text_of(await connect(mcp.streamable_http_app()).post("/mcp", **call()))

    with contextlib.closing(asyncio.new_event_loop()) as first:
        assert [first.run_until_complete(once()), asyncio.run(once()), asyncio.run(once())] == ["hello"] * 3
        assert first.run_until_complete(once()) == "hello"
        first.run_until_complete(mcp.__aenter__())
        first.run_until_complete(mcp.__aexit__())
    assert events.count("entered") == events.count("left") == 4


def test_alone_it_answers_the_lifespan_and_refuses_websockets(mcp, events):
    app = mcp.streamable_http_app()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    for _ in range(2):
        with TestClient(app) as client:
            assert events == ["entered"]
            assert text_of(client.post("/mcp", **call())) == "hello"
            # This client has a loop of its own.
            assert text_of(TestClient(app).post("/mcp", **call())) == "hello"
            with pytest.raises(WebSocketDisconnect), client.websocket_connect("/mcp"):
                pass
            assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        assert events == ["entered", "left"]
        events.clear()


async def test_first_requests_share_one_start_with_a_test_client(mcp, events):
    client = connect(mcp.streamable_http_app())
    answers = await asyncio.gather(*(client.post("/mcp", **call()) for _ in range(10)))
    async with mcp.session_manager.run(), Client(mcp) as other:
        assert (await other.call_tool("hello")).content[0].text == "hello"
    assert (list(map(text_of, answers)), events) == (["hello"] * 10, ["entered", "left"])


def test_a_lifespan_that_fails_is_reported_and_tried_again():
    failures = [OSError("no database")] * 2

    @contextlib.asynccontextmanager
    async def lifespan(_):
        if failures:
            raise failures.pop()
        yield

    mcp = MCPServer(lifespan=lifespan)
    mcp.add_tool(lambda: "hello", "hello")
    client = TestClient(mcp.streamable_http_app())
    with pytest.raises(OSError, match="no database"), client:
        pass
    with pytest.raises(OSError, match="no database"):
        TestClient(client.app).post("/mcp", **call())
    assert text_of(TestClient(client.app).post("/mcp", **call())) == "hello"


@pytest.mark.parametrize("middleware", [[], [lambda ctx, call_next: call_next(ctx)]])
async def test_a_call_has_the_variables_of_its_own_request_and_nothing_else_has(middleware):
    elsewhere, task_ran = [], asyncio.Event()

    def note(result):
        return lambda *_: elsewhere.append(who.get()) or result

    @contextlib.asynccontextmanager
    async def lifespan(_):
        yield note(None)()

    hooks = {"token_verifier": note(Principal(subject="a")), "state_principal": note("a")}
    mcp = MCPServer(lifespan=lifespan, store={"url": "memory:"}, middleware=middleware, **hooks)
    mcp.add_tool(lambda: who.get(), "plain", visible=note(True))

    @mcp.tool
    async def coroutine():
        await asyncio.sleep(0.01)
        return who.get()

    @mcp.tool(task=True)
    async def task():
        note(None)()
        task_ran.set()

    client = connect(naming(mcp.streamable_http_app()))
    client.headers["Authorization"] = "Bearer a"
    calls = [call(name, who=str(n)) for n, name in enumerate(["plain", "coroutine"] * 10)]
    answers = await asyncio.gather(*(client.post("/mcp", **one) for one in calls))
    assert list(map(text_of, answers)) == list(map(str, range(20)))
    assert "taskId" in (await client.post("/mcp", **call("task", capabilities=TASKS, who="x"))).text
    await task_ran.wait()
    assert set(elsewhere) == {"nobody"} and len(elsewhere) > 40


async def test_a_requests_variables_are_let_go(mcp):
    alive = weakref.WeakSet()

    class Value:
        def __init__(self, _):
            alive.add(self)

    mcp.add_tool(lambda: str(who.get() in alive), "plain")
    client = connect(naming(mcp.streamable_http_app(), Value))
    for _ in range(5):
        assert text_of(await asyncio.create_task(client.post("/mcp", **call("plain")))) == "True"
    await asyncio.to_thread(eventually, lambda: gc.collect() >= 0 and not alive, "the values to be freed")


async def test_only_a_principal_is_vouched_for(mcp):
    @mcp.tool
    def caller(ctx: Context) -> str:
        return ctx.principal.subject if ctx.principal else "anonymous"

    app = mcp.streamable_http_app()
    for user, seen in [(Principal(subject="ada"), "ada"), ({"subject": "ada"}, "anonymous")]:
        client = connect(lambda scope, *rest, user=user: app(scope | {"user": user}, *rest))
        assert text_of(await client.post("/mcp", **call("caller"))) == seen


async def test_a_signed_in_user_who_is_no_principal_is_logged_once(mcp, monkeypatch):
    logged, app = [], mcp.streamable_http_app()
    monkeypatch.setattr("trunnion._asgi.log_error", logged.append)
    for user in [UnauthenticatedUser(), Principal(subject="ada"), SimpleUser("ada"), SimpleUser("bob")]:
        client = connect(lambda scope, *rest, user=user: app(scope | {"user": user}, *rest))
        assert text_of(await client.post("/mcp", **call())) == "hello"
    [message] = logged
    assert "the SimpleUser in" in message and "Principal(subject=...)" in message


async def test_a_body_is_read_no_further_than_the_engine_wants():
    pieces, read_unasked = 0, []

    async def endless():
        nonlocal pieces
        while True:
            pieces += 1
            yield b" " * 1024

    async def verify(_):
        await asyncio.sleep(0.05)
        read_unasked.append(pieces)
        return Principal(subject="a")

    app = MCPServer(limits={"message_bytes": 8192}, token_verifier=verify).streamable_http_app()
    headers = call()["headers"] | {"Content-Type": "application/json", "Authorization": "Bearer a"}
    assert (await connect(app).post("/mcp", content=endless(), headers=headers)).status_code == 413
    assert read_unasked == [1]


def test_the_sdks_keywords_name_what_replaces_them(mcp):
    with pytest.raises(TypeError, match=r"transport_security is not .*allowed_hosts"):
        mcp.streamable_http_app(transport_security=None)
    with pytest.raises(TypeError, match="nearest is 'streamable_http_path'"):
        mcp.streamable_http_app(http_path="/")
    with pytest.raises(ValueError, match="begin with a slash"):
        mcp.streamable_http_app(streamable_http_path="mcp")


ALONE = """
import os, sys, uvicorn
from trunnion import MCPServer

mcp = MCPServer()
mcp.add_tool(lambda: str(os.getpid()), "hello")
app = mcp.streamable_http_app()
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) not in (0, -15))
uvicorn.run(app, port=int(sys.argv[1]), log_level="error", **eval(sys.argv[2]))
"""


@pytest.mark.parametrize("options", [{"lifespan": "off"}, {"limit_max_requests": 2}])
def test_a_forked_uvicorn_stops_in_spite_of_an_open_stream(options):
    url = f"http://127.0.0.1:{(port := free_port())}/mcp"
    listen = request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})

    def ask():
        with contextlib.suppress(httpx2.ConnectError):
            return text_of(client.post(url, **call()))

    command = [sys.executable, "-c", ALONE, str(port), repr(options)]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as parent,
        httpx2.Client(timeout=60, trust_env=False) as client,
    ):
        try:
            worker = int(eventually(ask, "uvicorn to listen"))
            with client.stream("POST", url, **listen) as stream:
                os.kill(worker, signal.SIGTERM) if "lifespan" in options else ask()
                assert '"result"' in stream.read().decode()
            assert (parent.communicate(timeout=60)[1], parent.returncode) == ("", 0)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
