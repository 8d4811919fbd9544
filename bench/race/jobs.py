"""Which programs a race runs, with which rows, and one run of each."""

import argparse
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from race import results, tcp, threads
from race.contestants import Contestant
from race.results import Batch

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent
FOOTPRINT = re.compile(r"resident KiB.*\n\s*\d+\s+(\d+)")
ONE_HOST_ROWS = re.compile("exchange-|indexed-|write-(all-contiguous|strided|checkpoint)")
MALLOC_ROWS = re.compile("latency-(1KiB|64KiB|4MiB)|exchange-|allreduce-1MiB|bcast-")
SWEEP_SIZES = [f"{2**n}{unit}" for unit in ("B", "KiB", "MiB") for n in range(10)][3:25]


@dataclass
class Job:
    """One run of one program."""

    source: Path
    rows: list[str]  # As the program names them. With none, the whole run is timed.
    suffix: str = ""  # Added to its rows' names; or the name of the whole run.
    ranks: int = 2
    environment: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    seconds: int = 120  # After which a run with rows counts as hung.


def is_on_one_host(options: argparse.Namespace) -> bool:
    return not (options.verbs or options.tcp or options.hosts)


def rows_of(source: Path, sweep: bool) -> list[str]:
    """A name that ends in a hyphen takes any size."""
    names = re.findall(r'^\s+\{"([\w-]+)", \w+[,}]', source.read_text(), re.MULTILINE)
    if sweep:
        return [name + size for name in names if name.endswith("-") for size in SWEEP_SIZES]
    return [name for name in names if not name.endswith("-")]


def all_jobs(on_one_host: bool, sweep: bool) -> list[Job]:
    sources = sorted(BENCH.glob("*.c"), key=lambda source: (source.stem != "p2p", source.stem))
    sources.remove(threads.SOURCE)
    jobs = [Job(path, rows_of(path, sweep)) for path in sources if "harness.h" in path.read_text()]
    if not on_one_host:
        for job in jobs:
            job.rows = [row for row in job.rows if sweep or not ONE_HOST_ROWS.search(row)]
        return [job for job in jobs if job.rows]
    for job in jobs[:]:
        rows = [row for row in job.rows if sweep or MALLOC_ROWS.match(row)]
        jobs.append(Job(job.source, rows, "/malloc", environment={"BENCH_MALLOC": "1"}))
    jobs = [job for job in jobs if job.rows]
    if not sweep:
        jobs += [
            Job(BENCH / "collectives.c", ["allreduce-8B"], "/8-ranks", ranks=8),
            Job(BENCH / "p2p.c", ["latency-8B", "burst-8B"], "/threads", 2, {"BENCH_THREADS": "1"}),
            Job(BENCH / "overlap.c", ["wait-after-work-4MiB"]),
            Job(ROOT / "examples/hello.c", [], "start-to-exit"),
            Job(ROOT / "examples/stencil.c", [], "stencil", arguments=["128", "200"]),
            Job(BENCH / "footprint.c", ["memory-in-KiB"]),
        ]
    return jobs


def chosen_jobs(options: argparse.Namespace) -> list[Job]:
    chosen = []
    for job in all_jobs(is_on_one_host(options), options.sweep):
        rows = [row for row in job.rows if re.search(options.rows, row + job.suffix)]
        if not options.tcp and not options.sweep:
            rows = [row for row in rows if row not in tcp.OWN_ROWS]
        if (
            options.tcp and options.programs
        ):  # Between namespaces, with no slow link or file system.
            job.seconds = 30
        if rows or (not job.rows and re.search(options.rows, job.suffix)):
            job.rows = rows
            chosen.append(job)
    return chosen


def run_once(
    job: Job, contestant: Contestant, folder: Path, hosts: str | None
) -> dict[str, list[Batch]]:
    program = contestant.program(folder, job.source)
    command = [*contestant.command(job.ranks, hosts), str(program), *job.arguments, *job.rows]
    environment = {**os.environ, **contestant.environment, **job.environment}
    start = time.perf_counter()
    done = subprocess.run(
        ["timeout", str(job.seconds), *command] if job.rows else command,
        env=environment,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    elapsed = time.perf_counter() - start
    if done.returncode != 0:
        cause = results.cause(done)
        print(f"{contestant.name} failed in {job.source.name}: {cause}", file=sys.stderr)
    if not job.rows:
        return {} if done.returncode else {job.suffix: [Batch(elapsed * 1e6)]}
    if memory := FOOTPRINT.search(done.stdout):
        return {job.rows[0]: [Batch(float(memory[1]))]}
    found = results.batches_in(done.stdout)
    return {row + job.suffix: found[row] for row in job.rows if row in found}


def run_job(
    job: Job, contestant: Contestant, folder: Path, hosts: str | None, hopeless: set[str]
) -> dict[str, list[Batch]]:
    """Starts again after a row that fails, or that has all the time to itself and does not end.
    The rows so lost are added to `hopeless`, and those in it are left out."""
    if not job.rows:
        return run_once(job, contestant, folder, hosts)
    figures: dict[str, list[Batch]] = {}
    while rows := [row for row in job.rows if row + job.suffix not in figures.keys() | hopeless]:
        start = time.monotonic()
        figures |= run_once(replace(job, rows=rows), contestant, folder, hosts)
        lost = [row + job.suffix for row in rows if row + job.suffix not in figures]
        if len(lost) == len(rows) or time.monotonic() - start < job.seconds:
            hopeless.update(lost[:1])
    return figures
