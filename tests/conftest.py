"""Runs a test once for each language, transport and era that its arguments name."""

from contextlib import ExitStack, closing
from functools import cache

import pytest

pytest.register_assert_rewrite("harness", "conformance.runner", "durability.stores")

from durability.stores import PostgresStore, SqliteStore  # noqa: E402
from harness.http import HttpClient  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.processes import LANGUAGES, HttpServer, Process  # noqa: E402
from harness.protocol import ERAS, MODERN, TRANSPORTS  # noqa: E402
from harness.rounds import EVERYTHING  # noqa: E402
from harness.sealing import KEYED  # noqa: E402
from harness.stdio import StdioClient  # noqa: E402
from harness.tasks import TAKES_TASKS  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def private_state_directory(tmp_path_factory):
    """A server that names no store keeps its tasks in the state directory, which must not be the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", params=LANGUAGES)
def lang(request):
    return request.param


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture(params=ERAS)
def revision(request):
    return request.param


@pytest.fixture(scope="session")
def shared_server(lang):
    """An HTTP server with default options, for tests that leave nothing running and count nothing."""
    with closing(HttpServer(lang)) as server:
        yield server


@pytest.fixture
def own():
    """Closes a server or client when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def serve(lang, own):
    """Starts an HTTP server for this test alone."""
    return lambda config=None, **options: own(HttpServer(lang, config, **options))


@pytest.fixture
def join(own):
    """Connects one more client to an HTTP server."""
    return lambda server, revision, capabilities=None: own(HttpClient(server, revision)).open(capabilities)


@pytest.fixture
def stdio(lang, own):
    """Starts a stdio server and gives its client, before any handshake."""

    def start(revision, config=None, **options):
        return own(StdioClient(own(Process(lang, config=config, **options)), revision))

    return start


@pytest.fixture
def connect(transport, revision, serve, join, stdio):
    """Starts a server for this test alone and gives a ready client, on each transport and in each era."""

    def start(config=None, capabilities=None):
        if transport == "stdio":
            return stdio(revision, config).open(capabilities)
        return join(serve(config), revision, capabilities)

    return start


@pytest.fixture
def http(shared_server, revision, join):
    """A ready client of the shared server, in each era."""
    return join(shared_server, revision)


@pytest.fixture(scope="session")
def lasting_stdio(lang):
    """Gives the one stdio client of a revision that answers every question, and takes tasks or not."""
    with ExitStack() as stack:

        @cache
        def client_of(revision, takes_tasks=False):
            server = stack.enter_context(closing(Process(lang)))
            client = stack.enter_context(closing(StdioClient(server, revision)))
            return client.open(TAKES_TASKS if takes_tasks else EVERYTHING)

        yield client_of


@pytest.fixture
def able(transport, revision, lasting_stdio, shared_server, join):
    """A client of a shared server that declares every capability, on each transport and in each era."""
    client = lasting_stdio(revision) if transport == "stdio" else join(shared_server, revision, EVERYTHING)
    yield client
    assert [client.receive() for _ in client.unread()] == []


@pytest.fixture
def tasker(transport, revision, lasting_stdio, shared_server, join):
    """Like `able`, but takes tasks. News of other tests' tasks may still arrive, so use `take`."""
    if transport == "stdio":
        return lasting_stdio(revision, takes_tasks=True)
    return join(shared_server, revision, TAKES_TASKS)


@pytest.fixture(scope="session")
def keyed_servers():
    """Gives the one HTTP server of a language that has the tests' secret."""
    with ExitStack() as stack:
        yield cache(lambda lang: stack.enter_context(closing(HttpServer(lang, KEYED))))


@pytest.fixture
def keyed(lang, keyed_servers, join):
    """A modern client of a shared server whose tokens the tests can open and make."""
    return join(keyed_servers(lang), MODERN, EVERYTHING)


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return SqliteStore(tmp_path / "store.db")
    return PostgresStore(request.getfixturevalue("postgres"))
