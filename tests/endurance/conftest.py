import os
import subprocess
from pathlib import Path

import pytest
from endurance.raw import Caller


@pytest.fixture
def dial(own):
    """Opens a bare connection to an HTTP server, and sends these bytes."""
    return lambda server, data=b"": own(Caller(server, data))


@pytest.fixture(scope="session")
def countable(tmp_path_factory):
    """The environment of a server whose allocations and objects `census` can count."""
    library = tmp_path_factory.mktemp("census") / "allocations.so"
    flags = ["-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror"]
    source = Path(__file__).parent / "allocations.c"
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
    return {"LD_PRELOAD": str(library), "NODE_OPTIONS": "--expose-gc"}
