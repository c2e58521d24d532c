"""What the Node package, the C header, the crate and the command offer."""

import json
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from frozen.facts import HERE, ROOT, Facts
from harness.processes import NODE, RUN

ENGINE = ROOT / "core/engine/Cargo.toml"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def node_facts(package: Path, *programs: Path, then: Iterable[str] = ()) -> Facts:
    """With an earlier release's facts, only its exports count as named."""
    only = [f"--only={line.split()[0]}" for line in then if line.endswith(" :: exported")]
    return set(output_of(NODE, HERE / "node_surface.mjs", *only, package, *programs).splitlines())


def c_facts(header: str) -> Facts:
    """Each macro and declaration, without the names of parameters."""
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", header, flags=re.DOTALL)
    facts = {f"{name} :: {value.strip()}" for name, value in re.findall(r"^#define (\w+)(.*)", code, re.M)}
    code = re.sub(r'^(#.*|extern "C" \{|\}\s*)$', "", code, flags=re.MULTILINE)
    for declaration in re.findall(r"(?:[^;{]|\{[^}]*\})+;", code):
        words = " ".join(declaration.split())
        unnamed = re.sub(r"(?<=[\w*]) ?(?<=[ *])\w+(?=,|\);)", "", words)
        facts.add(f"declared :: {unnamed}")
    return facts


def feature_facts() -> Facts:
    metadata = output_of("cargo", "metadata", "--no-deps", "--format-version=1", "--manifest-path", ENGINE)
    (features,) = (
        each["features"] for each in json.loads(metadata)["packages"] if each["name"] == "trunnion"
    )
    return {f"{name} :: exists" for name in features} | {f"{name} :: default" for name in features["default"]}


def help_of(*words: str) -> str:
    return output_of(RUN, "gateway", *words, "-h")


def command_facts(help_of: Callable[..., str] = help_of, *words: str) -> Iterator[str]:
    place, text = " ".join(["trunnion", *words]), help_of(*words)
    yield f"{place} :: exists"
    usage = re.search(r"^Usage: (.*)", text, re.MULTILINE)[1]
    required = re.findall(r"(--[\w-]+)(?: <[^>]*>)?|<[^>]*>", re.sub(r"\[[^]]*\]", "", usage))
    yield from (f"{place} :: needs {flag}" for flag in required if flag)
    yield from (f"{place} :: needs #{position}" for position in range(required.count("")))
    arguments = re.findall(r"^  [<[]\S+(.*)", text, re.MULTILINE)
    flags = re.findall(r"^  (?:(-\w), |    )(--[\w-]+)( <)?(.*)", text, re.MULTILINE)
    entries = [(f"#{position}", about) for position, about in enumerate(arguments)]
    for short, long, value, about in flags:
        entries.append((f"{long}{' VALUE' * bool(value)}", about))
        if short:
            yield f"{place} :: {short} is {long}"
    for name, about in entries:
        yield f"{place} :: takes {name}"
        for choices in re.findall(r"\[possible values: ([^]]*)\]", about):
            yield from (f"{place} :: {name} may be {choice}" for choice in choices.split(", "))
        for default in re.findall(r"\[default: (\S+)\]", about):
            yield f"{place} :: {name} defaults to {default}"
    for listed in re.findall(r"^Commands:\n((?:  .*\n)+)", text, re.MULTILINE):
        for word in set(re.findall(r"^  (\S+)", listed, re.MULTILINE)) - {"help"}:
            yield from command_facts(help_of, *words, word)
