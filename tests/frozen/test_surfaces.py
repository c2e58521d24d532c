"""All that each release offered in Python, Node, Rust, the options and the command is still there."""

import importlib
import inspect
import os
import shutil
import subprocess

import pytest
from frozen import python_surface, surfaces
from frozen.facts import HERE, RELEASES, ROOT, breaks, read
from harness.certificates import Authority
from harness.processes import LANGUAGES, RUN


def needs(language):
    return pytest.mark.skipif(language not in LANGUAGES, reason=f"TRUNNION_LANGS leaves out {language}")


def test_there_is_a_first_release():
    assert HERE / "0.1" in RELEASES


@needs("python")
def test_python(release):
    now = python_surface.facts_of(importlib.import_module("trunnion"))
    assert breaks(read(release / "python.txt"), now) == []


@needs("python")
def test_python_may_grow_and_not_change(monkeypatch):
    package = importlib.import_module("trunnion")
    then = python_surface.facts_of(package)

    def broken_by(owner, name, value):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value, raising=False)
            return breaks(then, python_surface.facts_of(package))

    def with_constructor(function):
        return broken_by(package.MCPError, "__init__", function_of(function))

    def function_of(signature):
        def constructor(self):
            self.code = self.message = self.data = None

        constructor.__signature__ = inspect.signature(signature)
        return constructor

    assert broken_by(package.Context, "novel", lambda self, required: None) == []
    assert with_constructor(lambda self, code, message, data=None, more=1, *, other=2: None) == []
    fewer = [name for name in package.__all__ if name != "get_context"]
    assert "lost: get_context :: exported" in broken_by(package, "__all__", fewer)
    assert "MCPServer.tool :: takes restartable" in then
    for signature, told in [
        (lambda self, code, message, data=None, *, more: None, "new: MCPError :: needs more"),
        (lambda self, message, code, data=None: None, "lost: MCPError :: takes code as #0"),
        (lambda self, code, message, *, data=None: None, "lost: MCPError :: takes data as #2"),
        (lambda self, code, message, data=0: None, "lost: MCPError :: data defaults to None"),
    ]:
        assert told in with_constructor(signature)


@needs("node")
def test_node(release):
    then = read(release / "node.txt")
    assert breaks(then, surfaces.node_facts(ROOT, *release.glob("*.mts"), then=then)) == []


@needs("node")
def test_node_may_grow_and_not_change(tmp_path):
    shutil.copy(ROOT / "package.json", tmp_path)
    package = tmp_path / "bindings-node"
    shutil.copytree(ROOT / "bindings-node/dist", package / "dist")
    shutil.copy(ROOT / "bindings-node/index.mjs", package)
    for library in (ROOT / "bindings-node").glob("*.node"):
        (package / library.name).symlink_to(library)
    # As in a release that had not named this type yet.
    named = surfaces.node_facts(tmp_path) - {"FetchOptions :: exported"}
    then = surfaces.node_facts(tmp_path, then=named)
    assert "FetchHandler()#1.address :: is string" in then
    for file, old, new in [
        ("dist/server.d.ts", "removeTool(name: string)", "novel(a: 1): 1; removeTool(name: string, b?: 1)"),
        ("dist/client.d.ts", "allPages?: boolean;", "allPages?: boolean | 2; novel?: { a: 1 };"),
        ("index.mjs", "  audio,\n", ""),
        ("dist/client.d.ts", "manualRounds?: boolean;", "must: 1;"),
        ("dist/server.d.ts", "removePrompt(name: string)", "removePrompt(name: string, b: 1)"),
        ("dist/server.d.ts", "cancelCall(id: number): boolean", "cancelCall(id: string): boolean | null"),
        ("dist/errors.d.ts", "ParseError = -32700", "ParseError = 1"),
    ]:
        (package / file).write_text((package / file).read_text().replace(old, new))
    assert breaks(then, surfaces.node_facts(tmp_path, then=then)) == [
        "lost: ClientOptions.manualRounds :: is false",
        "lost: ClientOptions.manualRounds :: is true",
        "lost: McpServer.cancelCall()#0 :: is number",
        "lost: ProtocolErrorCode :: is ProtocolErrorCode.ParseError = -32700",
        "lost: audio :: function by import",
        "lost: typeof ProtocolErrorCode.ParseError :: is ProtocolErrorCode.ParseError = -32700",
        "new: ClientOptions :: needs must",
        "new: McpServer.cancelCall()-> :: needs a check for null",
        "new: McpServer.removePrompt() :: needs #1",
    ]


def test_cargo_compiles_the_rust_of_each_release(release):
    assert f'#[path = "{release.name}/api.rs"]' in (HERE / "rust.rs").read_text()


def test_the_crates_features(release):
    assert breaks(read(release / "features.txt"), surfaces.feature_facts()) == []


def test_the_command(release):
    assert breaks(read(release / "command.txt"), set(surfaces.command_facts())) == []


def test_the_command_may_grow_and_not_change():
    def broken_by(old, new):
        changed = surfaces.command_facts(lambda *words: surfaces.help_of(*words).replace(old, new))
        return breaks(set(surfaces.command_facts()), set(changed))

    assert broken_by("\nOptions:\n", "\nOptions:\n      --novel <N>  Is new\n") == []
    assert broken_by("--decline ", "--refuse ") == ["lost: trunnion call :: takes --decline"]
    assert broken_by("keygen [OPTIONS]", "keygen --out <FILE>") == ["new: trunnion keygen :: needs --out"]


def test_every_option_still_loads(release, tmp_path):
    def check(text):
        (tmp_path / "options.toml").write_text(text)
        environment = {"PATH": os.environ["PATH"], "FROZEN_SECRET": "s" * 32}
        command = [RUN, "gateway", "check", "options.toml"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    Authority(tmp_path).server()
    options = (release / "options.toml").read_text()
    loaded = check(options)
    assert loaded.returncode == 0, loaded.stderr
    refused = check(f"forgotten = 1\n{options}")
    assert refused.returncode == 2 and "forgotten" in refused.stderr
