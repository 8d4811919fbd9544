"""The rows for 1 and 2 threads: each peer's settings for them, and the tables."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from race import results
from race.contestants import Contestant

SOURCE = Path(__file__).resolve().parent.parent / "threads.c"
CONTROL = "no-mpi"  # It shows the machine's own gain from a second thread, and is no contest.

# By their names: the rows that they allow, and the variables.
Settings = dict[str, tuple[str, dict[str, str]]]

# Without windows, since those over UCX may need the target, which sleeps.
MESSAGES = "^(self|pair|turns)-"

# Queues that hold a turn's burst. Without global progress a thread polls only its own VCI.
VCIS = {
    "MPIR_CVAR_CH4_NUM_VCIS": "4",
    "MPIR_CVAR_CH4_GLOBAL_PROGRESS": "0",
    "MPIR_CVAR_CH4_SHM_POSIX_EAGER": "iqueue",  # MVAPICH's own module hangs with VCIs.
    "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_NUM_CELLS": "2048",
}
UCX = {"UCX_TLS": "sm,self", "UCX_MM_FIFO_SIZE": "2048"}
CH4: Settings = {
    "defaults": ("", {}),
    "VCIs": ("", VCIS),
    "VCIs on UCX": (MESSAGES, {**VCIS, **UCX, "MPIR_CVAR_NOLOCAL": "1"}),
}
OB1 = {"OMPI_MCA_btl": "self,sm", "OMPI_MCA_osc": "sm"}
LONG_QUEUES = {"OMPI_MCA_btl_sm_fbox_size": "131072", "OMPI_MCA_btl_sm_free_list_max": "4096"}

SETTINGS: dict[str, Settings] = {
    "MPICH": CH4,
    "MVAPICH": CH4,
    "Open MPI": {"ob1": ("", OB1), "ob1, long queues": ("^turns-", {**OB1, **LONG_QUEUES})},
    "Open MPI/UCX": {"UCX": (MESSAGES, {"OMPI_MCA_btl": "self,sm", **UCX})},
    "Intel MPI": {
        "defaults": ("", {}),
        # It allows only messages, on a communicator for each thread.
        "thread split": ("-own-comms", {"I_MPI_THREAD_SPLIT": "1", "I_MPI_THREAD_MAX": "2"}),
    },
}


@dataclass
class Setup:
    """A contestant with one choice of settings."""

    contestant: Contestant
    name: str
    rows: list[str]
    found: results.Results = field(default_factory=results.Results)
    hopeless: set[str] = field(default_factory=set)

    @property
    def library(self) -> str:
        return self.contestant.name.removesuffix("/UCX")

    def add(self, figures: dict[str, float]) -> None:
        for row, figure in figures.items():
            self.found.add(row, self.library, figure)
        # One that has worked before gets another chance.
        self.hopeless -= set(self.found.samples)


class Rates(results.Results):
    unit = "millions a second"

    def cell(self, figure: float) -> str:
        return super().cell(1 / figure)


def rows() -> list[str]:
    names = re.findall(r'^\s+X\("([\w-]+)"', SOURCE.read_text(), re.MULTILINE)
    names.sort(key=lambda name: "-parts-" in name)
    return [f"{name}/{threads}" for threads in (1, 2) for name in names]


def setups(contestant: Contestant, chosen: list[str]) -> list[Setup]:
    """No launcher binds, since the program pins its threads."""
    flags = [] if contestant.name == "Intel MPI" else ["--bind-to", "none"]
    unbound = replace(contestant, binding_flags=flags)
    common = {**contestant.environment, "I_MPI_PIN": "0"}
    return [
        Setup(replace(unbound, environment=common | variables), name, allowed)
        for name, (pattern, variables) in SETTINGS.get(contestant.name, {"": ("", {})}).items()
        if (allowed := [row for row in chosen if re.search(pattern, row)])
    ]


def report(chosen: list[str], all_setups: list[Setup]) -> str:
    libraries = list(dict.fromkeys(setup.library for setup in all_setups))
    names = list(dict.fromkeys(row.split("/")[0] for row in chosen))
    rates = Rates()
    winners = [["Best settings", *(name for name in libraries if name in SETTINGS)]]
    for row in sorted(chosen, key=lambda row: names.index(row.split("/")[0])):
        winners.append([row])
        for library in libraries:
            figures = [
                (figure, setup.name)
                for setup in all_setups
                if setup.library == library and (figure := setup.found.figure(row, library))
            ]
            if figures:
                rates.add(row, library, min(figures)[0])
            if library in SETTINGS:
                winners[-1].append(min(figures)[1] if figures else "absent, failed or hung")

    gains = [["2 threads ÷ 1 thread", *libraries]]
    for name in names:
        gains.append([name])
        for library in libraries:
            one, two = (rates.figure(f"{name}/{threads}", library) for threads in (1, 2))
            gains[-1].append(f"{one / two:.2f}" if one and two else "")
    for row in [row for row, found in rates.samples.items() if not found or CONTROL in row]:
        del rates.samples[row]

    parts = [results.table(rates), results.markdown(gains)]
    if len(winners[0]) > 1:
        parts.append(results.markdown([line for line in winners if CONTROL not in line[0]]))
    for threads, title in (("1", "1 thread"), ("2", "2 threads")):
        if ratios := {row: ratio for row, ratio in rates.ratios().items() if row[-1] == threads}:
            parts.append(results.headline(title, ratios))
    return "\n\n".join(parts)
