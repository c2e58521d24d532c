"""Runs a test once for each web framework that the fixture can be mounted in."""

from contextlib import closing

import pytest
from mounts.applications import FRAMEWORKS, Application, PrefixedClient


@pytest.fixture(scope="session", params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def mount(framework, own):
    """Starts an application for this test alone."""
    return lambda config=None: own(Application(framework, config))


@pytest.fixture(scope="session")
def application(framework):
    """An application with default options, for tests that leave nothing running."""
    with closing(Application(framework)) as server:
        yield server


@pytest.fixture
def join(own):
    """Connects a client under the prefix."""

    def connect(server, revision, capabilities=None, headers=None):
        return own(PrefixedClient(server, revision, headers)).open(capabilities)

    return connect
