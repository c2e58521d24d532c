"""Drives examples/python/explorer.py with the official client."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from harness.processes import LANGUAGES, PATIENCE, TESTS
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import PromptReference, ResourceTemplateReference

pytestmark = pytest.mark.skipif("python" not in LANGUAGES, reason="TRUNNION_LANGS leaves out python")

EXPLORER = TESTS.parent / "examples/python/explorer.py"
ODD = '../é "x"; drop table parts; -- 100%?#'
COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n) "
ENDLESS = COUNTING + "select count(*) from n"


@pytest.fixture
def database(tmp_path):
    (folder := tmp_path / "data").mkdir()
    with closing(sqlite3.connect(path := folder / "shop?mode=rw#.db")) as shop:
        shop.executescript("""
            create table parts(id integer primary key autoincrement, name text);
            insert into parts(name) values ('pin'), ('o''ring');
            create view Pins as select * from parts where name = 'pin';
            create virtual table notes using fts5(text);
            insert into notes values ('grease the pivots');
            create table "../é ""x""; drop table parts; -- 100%?#" as select 7 as odd;
        """)
    return path


@pytest.fixture
def use(database, tmp_path):
    """Runs a coroutine function on a client. With one thread, a query that goes on blocks the next."""
    (config := tmp_path / "config.toml").write_text("workers = 1")

    async def run(work, seconds=600, mode="auto"):
        server = StdioServerParameters(
            command=sys.executable,
            args=[str(EXPLORER), str(database), f"--seconds={seconds}"],
            env={"TRUNNION_CONFIG": str(config)},
            cwd=database.parent,
        )
        async with Client(server, mode=mode, read_timeout_seconds=PATIENCE) as client:
            await work(client)

    return lambda work, **options: asyncio.run(run(work, **options))


async def query(client, sql, **arguments):
    result = await client.call_tool("query", {"sql": sql, **arguments})
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, sql, **arguments):
    result = await client.call_tool("query", {"sql": sql, **arguments})
    assert result.is_error, sql
    return result.content[0].text


async def read(client, uri):
    return (await client.read_resource(uri)).contents[0].text


def test_queries_take_parameters_and_give_structured_rows(use):
    async def work(client):
        (tool,) = (await client.list_tools()).tools
        assert tool.annotations.read_only_hint
        assert tool.output_schema["required"] == ["columns", "rows", "truncated"]
        found = await query(client, "select * from parts where name = ?", parameters=["o'ring"])
        assert found == {"columns": ["id", "name"], "rows": [[2, "o'ring"]], "truncated": False}
        for sql, parameters, rows in [
            ("select id from parts where name = :name", {"name": "' or 1 --"}, []),
            ("select ?, ?, ?", [2**63 - 1, 0.5, None], [[2**63 - 1, 0.5, None]]),
            ("select x'00ff', -1e999, cast(x'ff' as text)", None, [[{"hex": "00ff"}, "-inf", "\ufffd"]]),
            ("select text from notes where notes match ?", ["pivots"], [["grease the pivots"]]),
            ("select name from pragma_table_info(?)", [ODD], [["odd"]]),
        ]:
            assert (await query(client, sql, parameters=parameters))["rows"] == rows
        assert "syntax error" in await refusal(client, "selec 1")
        assert "bindings" in await refusal(client, "select ?")
        assert "too large" in await refusal(client, "select ?", parameters=[2**63])

    use(work)


def test_no_statement_writes_or_reaches_another_file(use, database):
    before = database.read_bytes()

    async def work(client):
        for sql in [
            "delete from parts",
            "with one as (select 1) update parts set name = 'x' returning id",
            "drop table parts",
            "create temp table scratch(a)",
            "select 1; delete from parts",
            "pragma query_only = off",
            "pragma hard_heap_limit = 1",
            "pragma journal_mode = wal",
            "attach 'other.db' as other",
            "vacuum into 'copy.db'",
        ]:
            assert "SQLite refused" in await refusal(client, sql)

    use(work)
    assert database.read_bytes() == before
    assert list(database.parent.iterdir()) == [database]


def test_rows_their_size_and_memory_are_bounded(use):
    async def work(client):
        for sql, limit, expected in [
            ("select * from parts", 2, (2, False)),
            ("select * from parts", 1, (1, True)),
            (COUNTING + "select i from n", 1000, (1000, True)),
            (COUNTING + "select zeroblob(20000) from n", 1000, (2, True)),
        ]:
            found = await query(client, sql, limit=limit)
            assert (len(found["rows"]), found["truncated"]) == expected
        assert "/limit" in await refusal(client, "select 1", limit=1001)
        assert "too much memory" in await refusal(client, "select randomblob(300000000)")

    use(work)


def test_time_is_bounded(use):
    async def work(client):
        assert "stopped after 0.1 seconds" in await refusal(client, ENDLESS)

    use(work, seconds=0.1)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_cancelled_query_gives_up_its_thread(use, mode):
    async def work(client):
        started = asyncio.Event()

        async def on_progress(*_):
            started.set()

        call = asyncio.create_task(client.call_tool("query", {"sql": ENDLESS}, progress_callback=on_progress))
        await asyncio.wait_for(started.wait(), PATIENCE)
        call.cancel()
        assert (await query(client, "select 1"))["rows"] == [[1]]

    use(work, mode=mode)


def test_tables_are_resources_with_completion_and_a_prompt(use):
    async def work(client):
        (listed,) = (await client.list_resources()).resources
        tables = json.loads(await read(client, listed.uri))
        assert {"parts", "Pins", ODD} <= set(tables) and "sqlite_sequence" not in tables
        assert (await read(client, tables["Pins"])).startswith("CREATE VIEW Pins")
        assert (await read(client, tables[ODD])).split()[-2:] == ["odd", ")"]
        assert json.loads(await read(client, tables[ODD].replace("/schema", "/sample")))["rows"] == [[7]]

        schema, sample = (
            one.uri_template for one in (await client.list_resource_templates()).resource_templates
        )
        for template in (schema, sample):
            with pytest.raises(MCPError, match="not found"):
                await read(client, template.format(table="parts%22%20--"))
        templates = [ResourceTemplateReference(uri=uri) for uri in (schema, sample)]
        for reference in [*templates, PromptReference(name="investigate")]:
            for typed, names in [("p", ["Pins", "parts"]), ("%", [])]:
                found = await client.complete(reference, {"name": "table", "value": typed})
                assert found.completion.values == names

        prompt = await client.get_prompt("investigate", {"table": ODD, "question": "How many?"})
        _, described, asked = (message.content.text for message in prompt.messages)
        assert (json.loads(described)["table"], asked) == (ODD, "How many?")
        with pytest.raises(MCPError, match="no table 'nuts'"):
            await client.get_prompt("investigate", {"table": "nuts"})

    use(work)


def test_a_missing_database_is_named_and_not_made(tmp_path):
    ended = subprocess.run([sys.executable, EXPLORER, tmp_path / "no.db"], capture_output=True, text=True)
    assert ended.returncode == 2 and "no.db is not a file" in ended.stderr
    assert not (tmp_path / "no.db").exists()
