import importlib.metadata
import importlib.resources
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


async def test_the_guide(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "guide.py").write_text("\n".join(blocks))
    monkeypatch.syspath_prepend(tmp_path)
    tests = [
        test for name, test in vars(importlib.import_module("guide")).items() if name.startswith("test_")
    ]
    assert len(tests) == len(blocks) - 1
    for test in tests:
        await test()


def test_the_wheel_is_typed_and_has_no_dependencies_or_local_paths():
    wheel = importlib.metadata.distribution("trunnion")
    assert not wheel.requires
    assert "cp310-abi3" in wheel.read_text("WHEEL")
    assert (importlib.resources.files("trunnion") / "py.typed").is_file()
    # The installer writes direct_url.json; it is no part of the wheel.
    for file in wheel.files:
        if file.parts[0].endswith(".dist-info") and file.name != "direct_url.json":
            assert str(ROOT) not in file.read_text()


def test_the_stub_describes_the_native_module(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "trunnion._native"], cwd=tmp_path, check=True)
