"""What is measured, on which servers, and the ratios to reach."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class Language:
    title: str
    peers: tuple[str, ...]
    # Which of a metric's targets applies.
    family: str


LANGUAGES = {
    "python": Language("Python", ("mcp", "fastmcp"), "python"),
    "node": Language("Node", ("ts-sdk",), "node"),
    "c": Language("C", ("rmcp", "rmcp-mt"), "native"),
    "rust": Language("Rust", ("rmcp", "rmcp-mt"), "native"),
}
FLOOR = "floor"
# V8 needs this many calls to finish optimizing.
JIT_WARM_UP_CALLS = {"node": 15_000, "ts-sdk": 15_000}


@dataclass(frozen=True)
class Round:
    """One server's turn. Times are in seconds."""

    calls: int
    seconds: float
    p50: float
    p99: float
    server_cpu: float
    driver_cpu: float
    resident_bytes: int


# The first and the tuned ratio.
Target = tuple[float | None, float | None]


@dataclass(frozen=True, eq=False)
class Metric:
    title: str
    unit: str
    of: Callable[[Round], float]
    targets: dict[str, Target] = field(default_factory=dict)
    higher_is_better: bool = False
    floor_target: Target | None = None


@dataclass(frozen=True)
class Workload:
    # "start" launches a stdio server for each call.
    transport: Literal["http", "stdio", "start"]
    driver_options: tuple[str, ...]
    metrics: tuple[Metric, ...]
    extra_tools: int = 0
    small_calls: bool = False
    # A median time settles sooner than a rate or a tail.
    round_share: float = 0.5
    # What a server is told with `--workload`. The floor has only `echo`.
    variant: str | None = None
    languages: tuple[str, ...] = tuple(LANGUAGES)
    # A call that is several messages' work warms a server sooner.
    warm_up_share: float = 1

    def with_options(self, *options: str) -> "Workload":
        return replace(self, driver_options=(*self.driver_options, *options))


def targets(python: Target, node: Target, native: Target) -> dict[str, Target]:
    return {"python": python, "node": node, "native": native}


def tuned(python: float, node: float, native: float) -> dict[str, Target]:
    return targets((None, python), (None, node), (None, native))


def rate(title: str, ratios: dict[str, Target], floor_target: Target | None = None) -> Metric:
    return Metric(title, "calls/s", lambda turn: turn.calls / turn.seconds, ratios, True, floor_target)


def median_time(title: str, ratios: dict[str, Target]) -> Metric:
    return Metric(title, "ms", lambda turn: turn.p50 * 1e3, ratios)


def cpu_per_call(title: str) -> Metric:
    return Metric(title, "µs", lambda turn: turn.server_cpu / turn.calls * 1e6)


def beyond_echo(
    variant: str, title: str, languages: tuple[str, ...] = tuple(LANGUAGES), warm_up_share: float = 1
) -> Workload:
    """The load of `http` with another kind of call, in which the target is to be ahead."""
    ahead = targets((1, 1), (1, 1), (1, 1))
    return Workload(
        "http",
        ("--in-flight", "32", "--workload", variant),
        (rate(title, ahead), cpu_per_call(f"{title}, CPU a call")),
        small_calls=True,
        round_share=0.6,
        variant=variant,
        languages=languages,
        warm_up_share=warm_up_share,
    )


MEGABYTE = ("--text", "1000000")
CATALOG = 1000

WORKLOADS = {
    "http": Workload(
        "http",
        ("--in-flight", "32"),
        (
            rate("HTTP, 32 connections", targets((6, 12), (5, 10), (1.5, 2.7)), floor_target=(None, 0.65)),
            Metric("HTTP, 99th percentile", "ms", lambda turn: turn.p99 * 1e3, tuned(8, 10, 2.2)),
            cpu_per_call("HTTP, CPU a call"),
            Metric(
                "HTTP, memory after the load",
                "MB",
                lambda turn: turn.resident_bytes / 1e6,
                targets((1.5, 2.2), (None, 1.5), (None, 0.6)),
            ),
        ),
        small_calls=True,
        round_share=1,
    ),
    "stdio": Workload(
        "stdio",
        ("--in-flight", "64"),
        (
            rate("stdio, 64 in flight", targets((20, 50), (6, 12), (1.5, 2.5))),
            cpu_per_call("stdio, CPU a call"),
        ),
        small_calls=True,
        round_share=1,
    ),
    "round-trip": Workload(
        "stdio",
        (),
        (median_time("stdio, one at a time", targets((5, 10), (1, 1.8), (0.7, 1.1))),),
        small_calls=True,
    ),
    "large-http": Workload("http", MEGABYTE, (median_time("1 MB of text, HTTP", tuned(1, 1.1, 1.3)),)),
    "large-stdio": Workload("stdio", MEGABYTE, (median_time("1 MB of text, stdio", tuned(1, 1.1, 1.3)),)),
    "start": Workload(
        "start", (), (median_time("Start to first answer", targets((4, 6), (None, 1.1), (None, 0.4))),)
    ),
    "start-tools": Workload(
        "start", (), (median_time("Start with 1,000 tools", tuned(10, 1.3, 0.9)),), extra_tools=CATALOG - 1
    ),
    "list": Workload(
        "stdio",
        ("--list", str(CATALOG)),
        (median_time("Listing 1,000 tools", tuned(30, 20, 3)),),
        extra_tools=CATALOG - 1,
    ),
    "nested": beyond_echo("nested", "Nested 4 kB argument"),
    "plain": beyond_echo("plain", "Plain function", languages=("python",)),
    "progress": beyond_echo("progress", "100 progress reports", warm_up_share=0.05),
    "question": beyond_echo("question", "A question", warm_up_share=0.5),
    "legacy": beyond_echo("legacy", "Legacy session"),
}
