"""The command line, and the order in which servers take their turns."""

import argparse
import math
import signal
import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack

from . import chart, envelopes, gateway, growth, guarded, publishing, report, sealing, tasks
from .plan import FLOOR, JIT_WARM_UP_CALLS, LANGUAGES, WORKLOADS, Round, Workload
from .servers import BenchError, launcher, serving
from .shares import Turns

# The workloads that measure Trunnion alone and write their own Markdown, given the languages and the turns.
SECTIONS: dict[str, Callable[[list[str], Turns], str]] = {
    "seal": lambda _, turns: sealing.report(turns.rounds),
    "guarded": guarded.report,
    "envelopes": envelopes.report,
    "gateway": lambda _, turns: gateway.report(turns),
    "tasks": lambda _, turns: tasks.report(turns.rounds, turns.seconds),
    "growth": lambda _, turns: growth.report(turns.rounds, turns.seconds),
}
# The least that is fit to publish.
ROUNDS, SECONDS = 5, 1


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description="Measures Trunnion beside its peers.")
    parser.add_argument("-l", "--language", nargs="+", choices=LANGUAGES, default=LANGUAGES)
    workloads = [*WORKLOADS, *SECTIONS]
    parser.add_argument("-w", "--workload", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="turns for each server (default: 5)")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="length of a full turn (default: 1)")
    parser.add_argument("--peers-only", action="store_true", help="leave Trunnion's servers out")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each turn's figures")
    parser.add_argument("--publish", action="store_true", help="copy the latest results into docs/")
    options = parser.parse_args()
    if options.publish and len(sys.argv) > 2:
        parser.error("--publish measures nothing, and takes no other option")
    if not (options.rounds > 0 and 0 < options.seconds <= 60):
        parser.error("--rounds must be above 0, and --seconds above 0 and at most 60")
    return options


def contestants(languages: list[str], peers_only: bool, *, floor: bool) -> list[str]:
    peers = [peer for name in languages for peer in LANGUAGES[name].peers]
    if floor and any(LANGUAGES[name].family == "native" for name in languages):
        peers.append(FLOOR)
    return list(dict.fromkeys(peers if peers_only else languages + peers))


def require_ours(languages: list[str]) -> None:
    """Fails before the long run, if one of our servers cannot answer a call."""
    advice = "run tests/fixture/build first, or pass --peers-only"
    for name in languages:
        if not launcher(name).exists():
            raise BenchError(f"{launcher(name)} is missing: {advice}")
        try:
            with serving(name, WORKLOADS["start"]) as server:
                server.drive(WORKLOADS["start"], seconds=0)
        except BenchError:
            raise BenchError(f"`bench/server {name}` does not answer: {advice}") from None


def measure(workload: Workload, names: list[str], options: argparse.Namespace) -> dict[str, list[Round]]:
    seconds = options.seconds * workload.round_share
    rounds: dict[str, list[Round]] = {name: [] for name in names}
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(name, workload)) for name in names]
        for server in servers:
            calls = JIT_WARM_UP_CALLS.get(server.name, 500) if workload.small_calls else 1
            server.drive(workload, seconds=seconds / 2, calls=math.ceil(calls * workload.warm_up_share))
        for number in range(options.rounds):
            # Back and forth, so that a drift in the machine's speed favours no server.
            for server in reversed(servers) if number % 2 else servers:
                turn = server.drive(workload, seconds=seconds)
                rounds[server.name].append(turn)
                if options.verbose:
                    print(report.describe(server.name, turn), file=sys.stderr)
    return rounds


def compare(languages: list[str], options: argparse.Namespace) -> report.Figures:
    figures: report.Figures = {}
    for key, workload in WORKLOADS.items():
        taking_part = [name for name in languages if name in workload.languages]
        if key not in options.workload or not taking_part:
            continue
        print(f"measuring {key}", file=sys.stderr)
        floor = workload.transport == "http" and not workload.variant
        names = contestants(taking_part, options.peers_only, floor=floor)
        rounds = measure(workload, names, options)
        for metric in workload.metrics:
            figures[metric] = {name: statistics.median(map(metric.of, rounds[name])) for name in names}
    return figures


def is_fit_to_publish(section: str, options: argparse.Namespace) -> bool:
    is_whole = section in SECTIONS or set(WORKLOADS) <= set(options.workload)
    has_everyone = set(options.language) == set(LANGUAGES) and not options.peers_only
    return is_whole and has_everyone and options.rounds >= ROUNDS and options.seconds >= SECONDS


def run(options: argparse.Namespace) -> None:
    languages = [name for name in LANGUAGES if name in options.language]
    if not options.peers_only:
        require_ours(languages)
    figures = compare(languages, options)

    # Kept as they come, so that a workload that fails loses no earlier one.
    def add(section: str, text: str) -> None:
        print(text, end="\n\n", flush=True)
        if is_fit_to_publish(section, options):
            publishing.keep(section, text)

    if figures:
        add("figures", report.figures_table(figures, contestants(languages, options.peers_only, floor=True)))
    if figures and not options.peers_only:
        add("ratios", report.ratios_table(figures, languages))
        drawing = chart.draw(figures, languages)
        publishing.write_chart(drawing)
        if is_fit_to_publish("chart", options):
            publishing.keep("chart", drawing)
        print(f"drew {publishing.CHART}", file=sys.stderr)
    extent = f"- Rounds: {options.rounds}, with full turns of {options.seconds:g} s"
    add("environment", f"{extent}\n{report.environment()}")
    for key, section in SECTIONS.items():
        if key in options.workload and not options.peers_only:
            add(key, section(languages, Turns(options.rounds, options.seconds, options.verbose)))


def main() -> None:
    options = parse_options()
    if options.publish:
        print(f"rewrote {', '.join(publishing.publish())} in {publishing.PAGE}", file=sys.stderr)
    else:
        run(options)


# Servers run in process groups of their own, so they stop only if this process unwinds.
for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    signal.signal(ending, lambda number, _: sys.exit(128 + number))
try:
    main()
except BenchError as error:
    sys.exit(f"bench/run: {error}")
