"""The C++ header under the sanitizers, its messages for mistakes, and its names."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CASES = sorted((HERE / "cases").glob("*.cpp"))


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


# One test, so that one worker compiles the cases. They are several translation units.
@pytest.mark.timeout(600)
def test_the_cases_under_the_address_and_undefined_behaviour_sanitizers(compile_cpp):
    program = compile_cpp("-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", *CASES)
    done = run(program, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    names = re.findall(r"^CASE\((\w+)\)", "".join(path.read_text() for path in CASES), re.MULTILINE)
    assert sorted(done.stdout.split()) == sorted(names)
    for callback in ("the logger", "on_cancel"):
        assert f"a callback threw: from {callback}" in done.stderr


def test_the_thread_sanitizer_finds_a_race_only_where_there_is_one(compile_cpp):
    program = compile_cpp("-g1", "-fsanitize=thread", HERE / "threads.cpp")
    environment = os.environ | {"TSAN_OPTIONS": f"suppressions='{HERE}/tsan.supp' exitcode=66"}
    sound = run(program, env=environment)
    assert (sound.returncode, sound.stderr) == (0, "")
    racing = run(program, "race", env=environment)
    assert racing.returncode == 66
    line = (HERE / "threads.cpp").read_text().splitlines().index("      ++meetings;") + 1
    assert re.search(rf"data race \S*threads.cpp:{line}\b", racing.stderr), racing.stderr


@pytest.mark.timeout(600)
def test_the_cases_are_clean_in_cpp20(compiler, prefix):
    subprocess.run([*compiler, "-std=c++20", "-fsyntax-only", f"-I{prefix}/include", *CASES], check=True)


def test_a_mistake_is_told_with_its_cure(compiler, prefix):
    done = run(*compiler, "-fsyntax-only", f"-I{prefix}/include", HERE / "mistakes.cpp")
    told = "\n".join(re.findall(r"error: .*trunnion: .*", done.stderr))
    cures = re.findall(r"; +// (.*)", (HERE / "mistakes.cpp").read_text())
    assert cures and [cure for cure in cures if cure not in told] == []


def test_the_header_defines_nothing_outside_its_namespace(root):
    for path in (root / "include").rglob("*.hpp"):
        code = re.sub(r"^(//.*|#include .*|#pragma once)$", "", path.read_text(), flags=re.MULTILINE).strip()
        assert "#" not in code
        assert not code or re.fullmatch(
            r"namespace (trunnion\S*) \{(?:(?!// namespace \1\n).)*// namespace \1", code, re.S
        )


def public_code(root):
    code = "".join(path.read_text() for path in (root / "include").rglob("*.hpp"))
    code = re.sub(r"^namespace (\S*detail) \{.*?// namespace \1$", "", code, flags=re.MULTILINE | re.DOTALL)
    return re.sub(r"^ private:.*?^\};|//[^\n]*", "", code, flags=re.MULTILINE | re.DOTALL)


def test_no_public_signature_has_a_type_that_users_may_not_name(root):
    # Templates, constructor calls and loops are in the functions' bodies.
    assert re.findall(r"(?<!private )(?<!for \()detail::[A-Z]\w*\b(?![<(])", public_code(root)) == []


def test_every_public_name_is_used_by_a_test(root):
    code = public_code(root)
    types = re.findall(r"^(?:enum class|class|struct) (\w+)", code, re.MULTILINE)
    functions = re.findall(r"^(?:  )?[\w\[][^(=\n]* (\w+)\(", code, re.MULTILINE)
    constants = re.findall(r"^  (\w+) = TRUNNION_", code, re.MULTILINE)
    assert {"Server", "add_tool", "set_logger", "shutdown"} <= {*types, *functions, *constants}
    used = "".join(path.read_text() for path in (HERE / "cases").iterdir())
    used += "".join(re.findall(r"^```cpp\n(.*?)^```", (root / "docs/cpp.md").read_text(), re.M | re.S))
    wanted = [rf"\b{name}\b" for name in types] + [rf"\b{name}[(<]" for name in functions]
    wanted += [rf"::{name}\b" for name in constants]
    assert [pattern for pattern in wanted if not re.search(pattern, used)] == []
