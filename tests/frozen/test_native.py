"""Each release's C header and its programs in C and C++, against today's library."""

import os
import re
import subprocess

import pytest
from abi.conftest import _c_is_tested, prefix  # noqa: F401
from frozen.facts import ROOT, breaks
from frozen.surfaces import c_facts, output_of
from harness.processes import PATIENCE

HEADER = (ROOT / "include/trunnion.h").read_text()
CXX = [os.environ.get("CXX", "c++"), "-std=c++17", f"-I{ROOT}/include"]


@pytest.fixture
def library(prefix):  # noqa: F811
    return prefix / "lib/libtrunnion.so.0"


def test_every_prototype_and_constant_is_unchanged(release):
    assert breaks(c_facts((release / "trunnion.h").read_text()), c_facts(HEADER)) == []


def test_the_header_may_grow_and_not_change():
    def broken_by(old, new):
        assert old in HEADER
        return breaks(c_facts(HEADER), c_facts(HEADER.replace(old, new)))

    port = "uint16_t trunnion_server_port(trunnion_server *server);"
    assert broken_by(port, f"{port}\n#define TRUNNION_NOVEL 19\nvoid trunnion_novel(void);") == []
    assert broken_by(port, port.replace("*server", "*renamed")) == []
    for changed in ("", port.replace("16", "32"), port.replace(");", ", int more);")):
        assert broken_by(port, changed) == [f"lost: declared :: {port.replace('*server', '*')}"]
    assert broken_by("TRUNNION_BUSY 12", "TRUNNION_BUSY 19") == ["lost: TRUNNION_BUSY :: 12"]
    assert broken_by("  size_t len;", "  size_t len;\n  int more;") != []


def test_every_symbol_is_exported(release, library):
    declared = set(re.findall(r"^\w+ \*?(trunnion_\w+)\(", (release / "trunnion.h").read_text(), re.M))
    exported = output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    assert declared and declared - set(exported) == set()


@pytest.mark.parametrize(
    ("name", "compiler"),
    [("program.c", [os.environ.get("CC", "cc")]), ("program.cpp", CXX)],
    ids=["c", "cpp"],
)
def test_the_program_runs(release, library, tmp_path, name, compiler):
    """The C program includes the header beside it, which is its release's."""
    program = tmp_path / "program"
    output_of(*compiler, release / name, library, "-pthread", "-o", program)
    assert "[libtrunnion.so.0]" in output_of("readelf", "-d", program)
    environment = os.environ | {"LD_LIBRARY_PATH": str(library.parent)}
    printed = subprocess.check_output(program, env=environment, text=True, timeout=PATIENCE)
    assert printed == (release / f"{name}.out").read_text()


def test_the_wide_cpp_program_compiles(release):
    sources = sorted((release / "cpp").glob("*.cpp"))
    assert sources
    output_of(*CXX, "-fsyntax-only", *sources)
