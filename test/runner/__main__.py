"""The command line: selects runs, builds their programs, runs them and reports."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
from dataclasses import replace
from pathlib import Path

from . import heads
from .guest import machine_has_device, run_in_guest
from .host import run_on_host
from .plan import Run, Selection, runs_of
from .programs import TOOLS, BuildTree, build_programs
from .report import Report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run", description="Runs Verbatim's tests.")
    add = parser.add_argument
    add("names", nargs="*", help="folders, tests or patterns: coll, p2p/order, test/dt/*.c")
    add("--build", type=Path, default=heads.ROOT / "build", help="the build tree (./build)")
    add("--on", default=",".join(heads.PLACES), help="places (%(default)s)")
    add("--device", help="only verbs runs, on these: strict, " + ", ".join(heads.DEVICES))
    add("--no-guest", action="store_true", help="leave out the runs that need a guest")
    add("--ranks", help="only runs with these numbers of ranks")
    add("--connections", help="only verbs runs, at each of these IB_MAX_CONNECTIONS: 0,1")
    add("--lossy", action="store_true", help="only verbs runs, with many faulty datagrams")
    add("--two-guests", action="store_true", help="only soft-RoCE jobs, split between two guests")
    add("--under", help="only MPI programs, under each of these: " + ", ".join(TOOLS))
    add("--full", dest="suite", action="store_const", const="full", default="quick")
    add("--soak", dest="suite", action="store_const", const="soak")
    add("--seed", type=int, default=1, help="the first seed (%(default)s)")
    add("--repeat", type=int, default=1, help="run each test with this many seeds")
    add("--patience", type=float, default=1, help="multiplies the time limits")
    add("--list", action="store_true", help="name the runs and run nothing")
    add("-v", "--verbose", action="store_true", help="show all output, of passing tests too")
    return parser.parse_intermixed_args()


def numbers(text: str | None) -> list[int] | None:
    return [int(word) for word in text.split(",")] if text else None


def selection_of(arguments: argparse.Namespace) -> Selection:
    return Selection(
        patterns=[re.sub(r"^(.*/)?test/|/$|\.(c|h|sh)$", "", name) for name in arguments.names],
        places=heads.choices(arguments.on, heads.PLACES),
        devices=heads.devices(arguments.device) if arguments.device else None,
        ranks=numbers(arguments.ranks),
        connections=numbers(arguments.connections),
        is_lossy=arguments.lossy,
        has_two_guests=arguments.two_guests,
        suite=arguments.suite,
        seed=arguments.seed,
    )


def buildable(runs: list[Run], tree: BuildTree, report: Report) -> list[Run]:
    errors = build_programs(tree, {path for run in runs for path in run.programs()})
    for path, error in errors.items():
        report.add(heads.name_of(path), 1, 0, error)
    return [run for run in runs if not errors.keys() & run.programs()]


def machine_for(run: Run, has_device: bool) -> str:
    if run.has_two_guests:
        return "pair"
    needs_guest = run.device == "real" and (run.place == "rails" or not has_device)
    return "guest" if needs_guest else "host"


def execute(
    runs: list[Run], tree: BuildTree, arguments: argparse.Namespace, report: Report
) -> None:
    has_device = any(run.device == "real" for run in runs) and machine_has_device()
    if arguments.no_guest:
        runs = [run for run in runs if machine_for(run, has_device) == "host"]
    if tree.tool:
        runs = [run for run in runs if run.head.path.suffix == ".c" and run.head.kind == "mpi"]
    if tree.tool or tree.is_sanitized:
        runs = [run for run in runs if run.line.sanitize]
    runs = buildable(runs, tree, report)
    for run in runs:
        if machine_for(run, has_device) == "host":
            run_on_host(run, tree, arguments.patience, report)
    for machine in ("guest", "pair"):
        if batch := [run for run in runs if machine_for(run, has_device) == machine]:
            run_in_guest(batch, tree, arguments.patience, report)


def main() -> int:
    arguments = parse_arguments()
    selection = selection_of(arguments)
    tests, mistakes = heads.discover()
    runs = [
        replace(run, seed=run.seed + repetition)
        for head in tests
        if selection.names(head.path)
        for run in runs_of(head, selection)
        for repetition in range(arguments.repeat)
    ]
    if arguments.list:
        print("\n".join(run.label for run in runs))
        return 0
    if not (arguments.build / "Makefile").exists():
        sys.exit(
            f"test/run: {arguments.build} is no build tree. Run scripts/build, or use --build."
        )
    report = Report(arguments.verbose)
    for path, mistake in mistakes.items():
        if selection.names(path):
            report.add(os.path.relpath(path), 1, 0, mistake)
    if not runs:
        print("test/run: no test matches. --list shows what there is.", file=sys.stderr)
    for tool in heads.choices(arguments.under, (*TOOLS,)) if arguments.under else [""]:
        tree = BuildTree(arguments.build, tool)
        execute([replace(run, tool=tool) for run in runs], tree, arguments, report)
    return 0 if report.finish() else 1


if __name__ == "__main__":
    # As an exception, so that the running test's process group is ended on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (heads.HeadError, ValueError) as error:
        sys.exit(f"test/run: {error}")
    except KeyboardInterrupt:
        sys.exit("test/run: interrupted")
