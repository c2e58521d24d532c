"""The official conformance scenarios in each language, with credentials, and through the gateway."""

import pytest
from conformance.runner import assert_conforms
from harness.gateway import Gateway, upstream
from harness.issuer import Issuer
from harness.nginx import Nginx
from harness.processes import ENGINE_ONLY, EVERY_LANGUAGE, LANGUAGES, PATIENCE
from harness.protocol import MODERN

WITH_CREDENTIALS = LANGUAGES if EVERY_LANGUAGE else LANGUAGES[:1]
# The runner cannot send a token of its own.
PROXY = """
server {{
    listen {address};
    location / {{
        proxy_pass http://127.0.0.1:{port};
        proxy_http_version 1.1;
        proxy_set_header Host $http_host;
        proxy_set_header Authorization "Bearer {token}";
    }}
}}
"""


@pytest.mark.timeout(600)
def test_conformance(serve, revision, tmp_path):
    assert_conforms(serve().url, revision, tmp_path)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("lang", WITH_CREDENTIALS, indirect=True)
def test_conformance_with_credentials(serve, join, own, revision, tmp_path):
    issuer = own(Issuer())
    scopes = 'auth.method_scopes = { "*" = ["mcp"] }'
    server = serve(f"{issuer.jwt_config()}{scopes}\nauth.timeout = {PATIENCE}")
    assert join(server, MODERN).post({"id": 1, "method": "tools/list"}).status == 401
    token = issuer.mint(scope="mcp", org="a")
    proxy = own(Nginx(lambda address: PROXY.format(address=address, port=server.port, token=token)))
    assert_conforms(f"http://127.0.0.1:{proxy.port}/mcp", revision, tmp_path)


@pytest.mark.timeout(600)
@ENGINE_ONLY
def test_conformance_through_the_gateway(lang, serve, own, transport, revision, tmp_path):
    fixture = upstream(lang=lang) if transport == "stdio" else upstream(url=serve().url)
    assert_conforms(own(Gateway([fixture])).url, revision, tmp_path)
