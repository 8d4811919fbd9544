"""The race on shared memory, which goes on until each row has batches in each placement."""

import argparse
import os
import random
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from race import placements, results
from race.contestants import Contestant
from race.jobs import Job, chosen_jobs, run_job
from race.results import Batch

BARE = results.FLOORS[0]
FURTHER_ROUNDS = 6  # For each round, at most.


def run_bare(job: Job, folder: Path) -> dict[str, list[Batch]]:
    if not job.rows or job.suffix not in ("", "/malloc"):
        return {}
    command, environment = [str(folder / "bare"), *job.rows], os.environ | job.environment
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        print(f"{BARE} failed: {results.cause(done)}", file=sys.stderr)
    return {row + job.suffix: own for row, own in results.batches_in(done.stdout).items()}


@dataclass
class Race:
    jobs: list[Job]
    mpis: dict[str, Contestant]
    folder: Path
    found: placements.Batches = field(default_factory=placements.Batches)
    hopeless: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def everything(self) -> set[tuple[str, str]]:
        rows = [row + job.suffix for job in self.jobs for row in job.rows or [""]]
        return {(row, name) for row in rows for name in [*self.mpis, BARE]}

    def run(self, job: Job, name: str) -> None:
        if name == BARE:
            figures = run_bare(job, self.folder)
        else:
            figures = run_job(job, self.mpis[name], self.folder, None, self.hopeless[name])
        for row, batches in figures.items():
            self.found.add(row, name, batches)
        # One that has worked before gets another chance.
        self.hopeless[name] -= {row for row in self.found.all if name in self.found.all[row]}

    def run_round(self, wanted: set[tuple[str, str]]) -> None:
        """A run is slower by up to a tenth after some others', so turns are drawn by lot. The
        first round keeps the order, which the table takes from it."""
        names, is_first = [*self.mpis, BARE], not self.found.all
        for job in self.jobs:
            for name in names if is_first else random.sample(names, len(names)):
                if rows := [row for row in job.rows or [""] if (row + job.suffix, name) in wanted]:
                    self.run(replace(job, rows=rows) if job.rows else job, name)


def race(options: argparse.Namespace, mpis: list[Contestant], folder: Path) -> None:
    if len(os.sched_getaffinity(0)) > 1:
        os.environ["BENCH_PLACEMENT"] = "1"
    state = Race(chosen_jobs(options), {mpi.name: mpi for mpi in mpis}, folder)
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        state.run_round(state.everything() - state.found.trailing())
    for _ in range(FURTHER_ROUNDS * options.rounds):
        if not (lacking := state.found.lacking()):
            break
        print(f"a further round for {len(lacking)} figures", file=sys.stderr)
        state.run_round(lacking)
    print(placements.report(state.found))
    if options.plot:
        title, crossing = list(state.found.placements().items())[-1]
        medians = state.found.medians(crossing)
        options.plot.write_text(results.plot(medians, f"Shared memory ({title.lower()})"))
