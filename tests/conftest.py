"""Runs a test once for each language, transport and era that its arguments name."""

from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("harness")

from harness.http import HttpClient  # noqa: E402
from harness.processes import LANGUAGES, HttpServer, Process  # noqa: E402
from harness.protocol import ERAS, TRANSPORTS  # noqa: E402
from harness.stdio import StdioClient  # noqa: E402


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
    return lambda server, revision: own(HttpClient(server, revision)).open()


@pytest.fixture
def stdio(lang, own):
    """Starts a stdio server and gives its client, before any handshake."""

    def start(revision, config=None, **options):
        return own(StdioClient(own(Process(lang, config=config, **options)), revision))

    return start


@pytest.fixture
def connect(transport, revision, serve, join, stdio):
    """Starts a server for this test alone and gives a ready client, on each transport and in each era."""

    def start(config=None):
        return stdio(revision, config).open() if transport == "stdio" else join(serve(config), revision)

    return start


@pytest.fixture
def http(shared_server, revision, join):
    """A ready client of the shared server, in each era."""
    return join(shared_server, revision)
