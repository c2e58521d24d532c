"""The fixture inside an application of a web framework.

Each has the endpoint at `/mcp` and at `/api/mcp`, answers `/hello` itself, vouches for the user that the
header `X-User` names, and stops in good order on SIGTERM.
"""

import pytest
from harness.http import HttpClient
from harness.processes import EVERY_LANGUAGE, LANGUAGES, HttpServer

_LANGUAGE_OF = {
    "fastapi": "python",
    "starlette": "python",
    "express": "node",
    "fastify": "node",
    "hono": "node",
    "axum": "rust",
}
FRAMEWORKS = [name for name, language in _LANGUAGE_OF.items() if language in LANGUAGES]
PREFIXED = "/api/mcp"


def only(*names, in_soak=()):
    """Marks a test that runs in these frameworks alone."""
    chosen = names + (in_soak if EVERY_LANGUAGE else ())
    return pytest.mark.parametrize(
        "framework", [name for name in FRAMEWORKS if name in chosen], indirect=True
    )


# For what is slow, and the same in each framework that uses one kind of mount.
EACH_KIND = only("fastapi", "express", "hono", "axum", in_soak=("starlette", "fastify"))


class Application(HttpServer):
    def __init__(self, framework, config=None, env=None):
        super().__init__(_LANGUAGE_OF[framework], config, env={"FIXTURE_MOUNT": framework} | (env or {}))
        self.url = f"http://127.0.0.1:{self.port}{PREFIXED}"


class PrefixedClient(HttpClient):
    def exchange(self, verb, headers=None, body=None, path="/mcp"):
        return super().exchange(verb, headers, body, PREFIXED if path == "/mcp" else path)
