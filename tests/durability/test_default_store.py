"""The SQLite file of a server that has a task tool and names no store."""

import hashlib
import shutil
import stat
import sys
from pathlib import Path

import pytest
from harness.processes import LANGUAGES, Process
from harness.protocol import MODERN, code_of
from harness.rounds import accept
from harness.stdio import StdioClient
from harness.tasks import TAKES_TASKS, Task, waiting

# The fixtures name a store, so this needs a server of its own.
pytestmark = pytest.mark.skipif("python" not in LANGUAGES, reason="needs the Python package")

PROGRAM = Path(__file__).with_name("storeless_server.py")


class Script(Process):
    def command(self, lang, arguments):
        return [sys.executable, *arguments]


@pytest.fixture
def run(own, tmp_path, monkeypatch):
    """Starts a server that names no store, and gives its client."""

    def start(name="notes", program=PROGRAM, folder=tmp_path, env=None):
        monkeypatch.chdir(folder)
        process = own(
            Script("python", (program, name), env=env or {"XDG_STATE_HOME": str(tmp_path / "state")})
        )
        return own(StdioClient(process, MODERN)).open(TAKES_TASKS)

    return start


def test_the_default_store_survives_a_kill_and_is_one_private_file(run, tmp_path):
    task = waiting(run())
    task.client.server.child.kill()
    task.client = run()
    task.reply(accept(ok=True))
    assert task.text() == "notes"
    folder = tmp_path / "state" / "trunnion"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    assert len([file for file in folder.iterdir() if not file.name.endswith(("-wal", "-shm"))]) == 1
    task.client.finish()


def test_the_default_store_is_per_name_program_and_working_directory(run, tmp_path):
    task = waiting(run())
    (tmp_path / "elsewhere").mkdir()
    twin = run()
    strangers = [
        run(name="../notes"),
        run(program=shutil.copy(PROGRAM, tmp_path / "elsewhere")),
        run(folder=tmp_path / "elsewhere"),
    ]
    assert Task(twin, task.id).get()["status"] == "input_required"
    assert [code_of(Task(each, task.id).request("get")) for each in strangers] == [-32602] * 3
    assert [entry.name for entry in (tmp_path / "state").iterdir()] == ["trunnion"]


def test_the_name_of_the_file_is_a_stored_format(run, tmp_path):
    name = "My café " + "x" * 40
    waiting(run(name=name))
    parts = [name.encode(), bytes(PROGRAM), bytes(tmp_path)]
    digest = hashlib.sha256(b"".join(len(part).to_bytes(8, "big") + part for part in parts)).hexdigest()
    files = (tmp_path / "state" / "trunnion").glob("*.sqlite")
    assert [file.name for file in files] == [f"My-caf---{'x' * 31}-{digest[:16]}.sqlite"]


def test_the_state_directory_is_in_the_home_unless_one_is_named(run, tmp_path):
    waiting(run(env={"XDG_STATE_HOME": "", "HOME": str(tmp_path)}))
    assert any((tmp_path / ".local" / "state" / "trunnion").iterdir())
