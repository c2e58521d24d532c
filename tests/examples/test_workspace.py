"""Builds examples/cpp/workspace with CMake against the installed library, and uses the official client."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from abi.conftest import ROOT, _c_is_tested, prefix  # noqa: F401
from cpp.conftest import STRICT
from harness.processes import PATIENCE
from mcp import Client, StdioServerParameters

CMAKE = Path(sys.executable).with_name("cmake")


@pytest.fixture(scope="session")
def program(prefix, tmp_path_factory):  # noqa: F811
    build = tmp_path_factory.mktemp("workspace")
    flags = " ".join([*STRICT, os.environ.get("CXXFLAGS", "")])
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={flags}"]
    subprocess.run([CMAKE, "-S", ROOT / "examples/cpp/workspace", "-B", build, *options], check=True)
    subprocess.run([CMAKE, "--build", build], check=True)
    return build / "workspace"


@pytest.fixture
def project(tmp_path):
    (project := tmp_path / "root/project").mkdir(parents=True)
    return project


class Workspace:
    def __init__(self, client):
        self.client, self.handle = client, None

    async def call(self, tool, progress_callback=None, **arguments):
        arguments = {"workspace": self.handle} | arguments
        return await self.client.call_tool(tool, arguments, progress_callback=progress_callback)

    async def get(self, tool, **arguments):
        result = await self.call(tool, **arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.call(tool, **arguments)
        assert result.is_error, (tool, arguments)
        return result.content[0].text


@pytest.fixture
def use(program, project):
    """Runs a coroutine function on the opened project."""

    @asynccontextmanager
    async def opened():
        async with Client(StdioServerParameters(command=str(program), args=[str(project.parent)])) as client:
            workspace = Workspace(client)
            workspace.handle = (await workspace.get("open_workspace", path="project"))["workspace"]
            yield workspace

    async def run(work):
        async with opened() as workspace:
            await work(workspace)

    return lambda work: asyncio.run(run(work))


def test_files_are_written_listed_read_and_found(use, project):
    (project / "src").mkdir()
    (script := project / "run").write_text("old")
    script.chmod(0o750)

    async def work(workspace):
        assert await workspace.get("write_file", path="src/a.txt", text='one\n"twö"\n') == {"bytes": 11}
        await workspace.get("write_file", path="./run", text="new")
        assert (script.read_text(), script.stat().st_mode & 0o777) == ("new", 0o750)
        entries = [{"name": "run", "type": "file", "size": 3}, {"name": "src", "type": "folder", "size": 0}]
        assert await workspace.get("list_files") == {"entries": entries, "next": None}
        assert await workspace.get("read_file", path="src/a.txt") == {"text": 'one\n"twö"\n', "next": None}
        matches = [{"path": "src/a.txt", "line": 2, "text": '"twö"'}]
        assert await workspace.get("search", text="wö") == {
            "matches": matches,
            "truncated": False,
            "skipped": 0,
        }
        assert "No such file" in await workspace.refusal("read_file", path="absent")
        assert "minimum" in await workspace.refusal("read_file", path="run", offset=-1)
        assert "handle" in await workspace.refusal("list_files", workspace="project")

    use(work)


def test_no_path_leaves_the_workspace(use, project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for secret in (outside / "secret", project.parent / "secret"):
        secret.write_text("secret")
    (project / "folder").symlink_to(outside)
    (project / "file").symlink_to(outside / "secret")
    (project / "dangling").symlink_to(outside / "new")
    os.mkfifo(project / "pipe")

    async def work(workspace):
        files = ["../secret", "a/../../secret", str(outside / "secret"), "..\0/secret", "folder/secret"]
        for path in [*files, "file", "file/", "dangling", "pipe", "", "."]:
            await workspace.refusal("read_file", path=path)
            await workspace.refusal("write_file", path=path, text="changed")
        for path in ["..", "..\0", str(outside), "folder", "folder/", "folder/."]:
            await workspace.refusal("list_files", path=path)
        for path in ["..", "project/../..", str(outside), "project/folder"]:
            await workspace.refusal("open_workspace", path=path)
        assert await workspace.get("search", text="secret") == {
            "matches": [],
            "truncated": False,
            "skipped": 4,
        }

        os.link(outside / "secret", project / "hard")
        await workspace.get("write_file", path="hard", text="changed")

        project.rename(project.with_name("moved"))
        project.symlink_to(outside)
        await workspace.refusal("read_file", path="secret")

    use(work)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"secret": "secret"}
    assert (project.parent / "secret").read_text() == "secret"


def test_results_are_bounded(use, project):
    names = [f"{number:03}" for number in range(450)]
    for name in names:
        (project / name).write_text("€" * 300 + "needle" + "€" * 300)
    (project / os.fsdecode(b"200\xff")).touch()
    (project / "binary").write_bytes(b"needle\xff")
    (project / "long").write_text(long := "€" * 50_000)

    async def pages(workspace, tool, cursor, **arguments):
        found = [await workspace.get(tool, **arguments)]
        while found[-1]["next"]:
            found.append(await workspace.get(tool, **arguments, **{cursor: found[-1]["next"]}))
        return found

    async def work(workspace):
        listed = [page["entries"] for page in await pages(workspace, "list_files", "after")]
        assert [len(page) for page in listed] == [200, 200, 52]
        assert [entry["name"] for page in listed for entry in page] == [*names, "binary", "long"]
        read = [page["text"] for page in await pages(workspace, "read_file", "offset", path="long")]
        assert len(read) == 3 and "".join(read) == long
        assert await workspace.get("read_file", path="long", offset=2**63 - 1) == {"text": "", "next": None}
        assert "not UTF-8" in await workspace.refusal("read_file", path="binary")
        found = await workspace.get("search", text="needle")
        assert (
            found["truncated"]
            and [match["text"] for match in found["matches"]] == ["needle" + "€" * 64] * 100
        )

    use(work)


def test_a_write_waits_for_a_search_until_that_is_cancelled(use, project):
    # Links make this 20 GB of reading, far more than the test waits for.
    (project / "first").write_text("a\n" * 500_000)
    for number in range(20_000):
        os.link(project / "first", project / str(number))

    async def work(workspace):
        progress = asyncio.Queue()

        async def hear(done, total, message):
            progress.put_nowait((done, message))

        search = asyncio.create_task(workspace.call("search", hear, text="absent"))
        assert await progress.get() == (1, "0")
        await workspace.get("read_file", path="first")
        write = asyncio.create_task(workspace.get("write_file", path="new", text="x"))
        for _ in range(progress.qsize() + 3):
            await progress.get()
        assert not write.done() and not (project / "new").exists()
        search.cancel()
        assert await asyncio.wait_for(write, PATIENCE) == {"bytes": 1}

    use(work)
