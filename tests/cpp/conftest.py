"""Compiles C++ programs against the installed library."""

import os
import shlex
import subprocess

import pytest
from abi.conftest import _c_is_tested, launch, prefix, root, talk_to  # noqa: F401

STRICT = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", "-pthread"]


@pytest.fixture(scope="session")
def compiler():
    """The command up to its inputs. `CXXFLAGS` comes last, so it can choose another standard."""
    return [os.environ.get("CXX", "c++"), *STRICT, *shlex.split(os.environ.get("CXXFLAGS", ""))]


@pytest.fixture
def compile_cpp(compiler, prefix, tmp_path):  # noqa: F811
    def run(*arguments):
        paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        subprocess.run([*compiler, *paths, *arguments, "-ltrunnion", "-o", tmp_path / "program"], check=True)
        return tmp_path / "program"

    return run
