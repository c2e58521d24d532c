"""Has the fixture fill a store and seal tokens, and puts such a store back."""

import json
import re
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from durability.replicas import Ledger, Replica
from durability.stores import PostgresStore, SqliteStore
from harness.http import HttpClient
from harness.issuer import bearer
from harness.postgres import Postgres
from harness.processes import eventually
from harness.protocol import FOREVER_MS, LEGACY, MODERN, text_of
from harness.rounds import attempt, state_of
from harness.tasks import TAKES_TASKS, Task, finished, waiting, without_envelope

Store = SqliteStore | PostgresStore

# The engine cuts every duration to this many seconds, which is nearly 32 years.
LONGEST = 1_000_000_000
CONFIG = f"""\
auth.tokens = [
  {{token = "alice", subject = "alice", tenant = "acme", scopes = ["admin"]}},
  {{token = "bob", subject = "bob", tenant = "acme"}},
  {{token = "namesake", subject = "alice", tenant = "other"}},
]
state.secrets = ["the secret of the frozen snapshots: café, and public"]
state.ttl = {LONGEST}
tasks.ttl = {LONGEST}
limits.session_idle = {LONGEST}
"""
VALUE = {"text": "café \U0001f9ed", "list": [1, 2.5, None, True]}


def start(lang: str, config: str, store: Store, folder: Path) -> Replica:
    return Replica(lang, f"{config}store.url = {json.dumps(store.url)}\n", Ledger(folder / "ledger"))


def client_of(server: Replica, token: str, revision: str = MODERN) -> HttpClient:
    return HttpClient(server, revision, bearer(token))


def _tokens(alice: HttpClient) -> dict[str, str]:
    def seal(scope: str, once: bool = False) -> str:
        return text_of(alice.call("handle_new", value=VALUE, scope=scope, once=once))

    tokens = {"live": seal("files"), "unused": seal("files", True), "used": seal("files", True)}
    assert json.loads(text_of(alice.call("handle_use", handle=tokens["used"], scope="files"))) == VALUE
    tokens["revoked"] = seal("drafts")
    assert text_of(alice.call("handle_revoke", scope="drafts")) == "revoked"
    return tokens | {
        "after_revocation": seal("drafts"),
        "confirm": state_of(attempt(alice, "confirm", {"item": "café"})),
        "manual": state_of(attempt(alice, "manual")),
    }


def _resting_tasks(alice: HttpClient) -> dict[str, Any]:
    tasks = {
        "finished": finished(alice),
        "failed": Task.start(alice, "protocol_error_job"),
        "tool_error": Task.start(alice, "job_fail"),
        "cancelled": Task.start(alice, "job", ms=FOREVER_MS),
        "approval": waiting(alice, approvers=["bob"]),
        "stepped": Task.start(alice, "ledger", name="stepped", steps=2, ms=0, ask=True),
    }
    tasks["cancelled"].cancel()
    tasks["cancelled"].wait("cancelled")
    tasks["failed"].wait("failed")
    tasks["tool_error"].wait("completed")
    tasks["stepped"].wait("input_required")
    return {name: {"state": without_envelope(task.get()), "log": task.log()} for name, task in tasks.items()}


def _fill(store: Store, folder: Path) -> dict[str, Any]:
    """Gives what the clients were left with when the server was killed."""
    with ExitStack() as stack:
        server = stack.enter_context(closing(start("rust", f"{CONFIG}tasks.lease = 3\n", store, folder)))
        alice = stack.enter_context(closing(client_of(server, "alice"))).open(TAKES_TASKS)
        legacy = stack.enter_context(closing(client_of(server, "alice", LEGACY))).open(TAKES_TASKS)
        assert legacy.request("logging/setLevel", level="error")["result"] == {}
        held = {"config": CONFIG, "value": VALUE, "session": legacy.session}
        held |= {"tokens": _tokens(alice), "tasks": _resting_tasks(alice)}
        held["interrupted"] = Task.start(alice, "ledger", name="interrupted", steps=2, ms=400).id
        eventually(lambda: ("stored", "interrupted", 0) in server.ledger.entries(), "the first step")
        server.kill()
        assert ("ran", "interrupted", 1) not in server.ledger.entries(), "killed too late: take it again"
        return held


def _dump(store: PostgresStore) -> str:
    """Plain SQL that restores into any user's schema."""
    plain = ("--no-owner", "--no-privileges", "--column-inserts", "--schema", store.user)
    dump = store.server._run("pg_dump", *plain, store.url)
    setup = r"^(--|\\|SET |CREATE SCHEMA |SELECT pg_catalog\.set_config).*\n|^\n"
    return re.sub(setup, "", dump, flags=re.MULTILINE).replace(f"{store.user}.", "")


def take(release: Path) -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        sqlite = SqliteStore(Path(first, "store.db"))
        held = {"sqlite": _fill(sqlite, Path(first))}
        sqlite.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        with closing(Postgres()) as server:
            postgres = PostgresStore(server)
            held["postgres"] = _fill(postgres, Path(second))
            (release / "postgres.sql").write_text(_dump(postgres))
        shutil.copyfile(sqlite.path, release / "sqlite.db")
    (release / "held.json").write_text(json.dumps(held, indent=1) + "\n")


def restore(release: Path, store: Store) -> dict[str, Any]:
    held = json.loads((release / "held.json").read_text())
    if isinstance(store, SqliteStore):
        shutil.copyfile(release / "sqlite.db", store.path)
        return held["sqlite"]
    store.sql((release / "postgres.sql").read_text())
    return held["postgres"]
