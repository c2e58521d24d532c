"""The operator's file, named in TRUNNION_CONFIG."""

from pathlib import Path

import pytest
from harness.patterns import expect
from harness.processes import HttpServer, Process, free_port
from harness.protocol import MODERN, echo, text_of

BOM = b"\xef\xbb\xbf"
TOML = 'instructions = "café"\n\n# a comment\n[protocol]\npage_size = 2\n'.encode()
JSON = '{\n"instructions": "café",\n"protocol": {"page_size": 2}\n}\n'.encode()


@pytest.mark.parametrize(("name", "text"), [("c.toml", TOML), ("c.json", JSON)], ids=["toml", "json"])
@pytest.mark.parametrize("from_windows", [False, True])
def test_a_file_overrides_options_key_by_key(stdio, name, text, from_windows):
    client = stdio(MODERN, BOM + text.replace(b"\n", b"\r\n") if from_windows else text, config_name=name)
    discovery = client.request("server/discover")["result"]
    expect(
        discovery, {"instructions": "café", "supportedVersions": [MODERN], "_meta": "$has trunnion-fixture"}
    )
    assert len(client.request("tools/list")["result"]["tools"]) == 2
    client.finish()


def test_an_empty_file_changes_nothing(stdio):
    assert text_of(stdio(MODERN, "").call("echo", text="hi")) == "hi"


def complaint_of(server):
    assert server.wait() > 0
    assert server.child.stdout.read() == b""
    return server.stderr


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("c.toml", b"[limits]\nmesage_bytes = 1", "mesage_bytes limits message_bytes"),
        ("c.toml", BOM + b"[limits]\r\nmesage_bytes = 1\r\n", "mesage_bytes limits message_bytes"),
        ("c.json", b'{"limits": {"mesage_bytes": 1}}', "mesage_bytes limits message_bytes"),
        ("c.toml", b"[protocl]\nstrict = true", "protocl protocol"),
        ("c.toml", b'[limits]\ndepth = "deep"', "limits depth"),
        ("c.toml", b"[limits]\ncalls = -1", "limits calls"),
        ("c.toml", b"[limits]\ndrain = -1", "limits drain"),
        ("c.toml", b"[limits]\ndrain = nan", "limits drain"),
        ("c.toml", b"[protocol]\npage_size = 0", "protocol page_size"),
        ("c.toml", b'[protocol]\nversions = ["1999-01-01"]', "versions 1999-01-01"),
        ("c.toml", b"[protocol]\nversions = []", "versions"),
        ("c.toml", b'[http]\nlisten = "no port"', "listen"),
        ("c.toml", b"[limits", ""),
        ("c.toml", b'instructions = "\xff"', ""),
        ("c.json", b'{"limits": ', ""),
        ("c.json", b"[]", ""),
    ],
)
def test_a_bad_file_stops_start_up_and_says_what_and_where(lang, own, name, text, named):
    expect(complaint_of(own(Process(lang, config=text, config_name=name))), f"$has {name} {named}")


def test_a_missing_file_stops_start_up(lang, own, tmp_path):
    server = own(Process(lang, env={"TRUNNION_CONFIG": str(tmp_path / "missing.toml")}))
    assert "missing.toml" in complaint_of(server)


def test_a_port_in_use_stops_start_up(lang, own, shared_server):
    server = own(Process(lang, ["--http", str(shared_server.port)]))
    assert str(shared_server.port) in complaint_of(server)


def test_listen_turns_a_stdio_server_into_an_http_one(serve, join):
    port = free_port()
    server = serve(f'http.listen = "127.0.0.1:{port}"', port=port, arguments=["--stdio"])
    assert text_of(join(server, MODERN).call("echo", text="hi")) == "hi"


def test_path_moves_the_endpoint(serve, join):
    client = join(serve('http.path = "/v1/tools"'), MODERN)
    assert [client.post(echo(), path=path).status for path in ("/v1/tools", "/mcp")] == [200, 404]


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="needs /proc")
def test_the_default_address_is_loopback(shared_server):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{shared_server.port:04X}")]
    assert [address.partition(":")[0] for address in listening] == ["0100007F"]


def test_binding_beyond_loopback_with_no_guard_logs_one_warning(lang, own, join):
    def log_of(host):
        port = free_port()
        server = own(HttpServer(lang, f'http.listen = "{host}:{port}"', port=port))
        assert text_of(join(server, MODERN).call("echo", text="hi")) == "hi"
        server.child.terminate()
        server.wait()
        return server.stderr.splitlines()

    usual = len(log_of("127.0.0.1"))
    assert len(log_of("0.0.0.0")) == usual + 1
