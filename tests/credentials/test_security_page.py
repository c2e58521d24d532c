"""The file at the top of the page on security works as it stands, on loopback."""

import json
import re

from credentials.asking import WELL_KNOWN, ask, assert_refused, send
from harness.issuer import Issuer, bearer
from harness.processes import TESTS, eventually, free_port


def test_the_example(serve, own, authority, tmp_path, monkeypatch):
    shown, port = authority.server(), free_port()
    issuer = own(Issuer(tls=shown.serving()))
    config = re.search(r"```toml\n(.*?)```", (TESTS.parent / "docs/security.md").read_text(), re.DOTALL)[1]
    for public, local in {"0.0.0.0:8443": f"127.0.0.1:{port}", "https://id.example.com": issuer.url}.items():
        assert config.count(public) == 1
        config = config.replace(public, local)
    shown.cert.rename(tmp_path / "cert.pem")
    shown.key.rename(tmp_path / "key.pem")
    monkeypatch.chdir(tmp_path)
    environment = {"METRICS_TOKEN": "scraper", "SSL_CERT_FILE": str(authority.cert)}
    server = serve(config, port=port, arguments=["--stdio"], env=environment)
    tls, host = authority.trusting(), {"Host": "tools.example.com"}

    def get(path, headers=None):
        return send(server, "GET", path, headers, tls=tls)

    assert get("/healthz").status == 200
    eventually(lambda: get("/readyz").status == 200, "readiness")
    assert_refused(ask(server, None, host, tls=tls), scope="tools")
    assert get(f"{WELL_KNOWN}/mcp", host).json["authorization_servers"] == [issuer.url]
    assert ask(server, issuer.mint(), host, tls=tls).challenge[1]["error"] == "insufficient_scope"
    token = issuer.mint(scope="admin", org="a")
    assert ask(server, token, host, tls=tls).caller == {
        "subject": "alice",
        "tenant": "a",
        "scopes": ["admin"],
    }
    assert ask(server, token, {"Host": "other.example.com"}, tls=tls).status == 403
    assert get("/metrics", bearer(token)).status == 401
    assert b'name="whoami"' in get("/metrics", bearer("scraper")).body

    def callers_served():
        events = map(json.loads, (tmp_path / "audit.jsonl").read_text().split("\n")[:-1])
        return [
            (event["subject"], event["tenant"]) for event in events if event["phase"] == "request_success"
        ]

    assert eventually(callers_served, "the audit trail") == [("alice", "a")]
    assert server.stderr == ""
