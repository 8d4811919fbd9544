"""Counts how many times each operation crosses the link between two guests, in series."""

import math
import re
import select
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from race import results
from race.contestants import Contestant

SOURCE = Path(__file__).resolve().parent.parent / "crossings/crossings.c"
SILENCE_SECONDS = 90

DEFAULT_ROWS = """
    message-8B allreduce-8B message-16KiB message-64KiB vector-16KiB vector-64KiB sendrecv-64KiB
    persistent-64KiB alltoall-64KiB allreduce-64KiB put-flush get-flush fetch-add fetch-replace
    fetch-max accumulate-2048-longs put-flush-dynamic put-fence put-pscw put-lock comm-dup
    window-create-free
"""
ZERO_COPY_ROWS = """
    message-16KiB message-64KiB vector-64KiB large-blocks-64KiB sendrecv-64KiB persistent-64KiB
    alltoall-64KiB allgather-64KiB allreduce-64KiB iallreduce-64KiB reduce-64KiB bcast-64KiB
    partitioned-64KiB
"""
DATAGRAM_ROWS = "message-8B message-16KiB put-flush fetch-add"
ZERO_COPY = {"VERBATIM_P2P_IB_EAGER_LIMIT": "8K", "UCX_RNDV_THRESH": "8192"}
DATAGRAMS = {"VERBATIM_IB_MAX_CONNECTIONS": "0", "UCX_TLS": "ud_verbs,self"}
# By the suffix of their names: a title, rows, and the settings that they run with.
GROUPS: dict[str, tuple[str, str, dict[str, str]]] = {
    "": ("Default settings", DEFAULT_ROWS, {}),
    "/zero-copy": ("Zero copy", ZERO_COPY_ROWS, ZERO_COPY),
    "/datagrams": ("Datagrams", DATAGRAM_ROWS, DATAGRAMS),
}
RULE = "For the ratios, a count plus 0.1 is rounded down to a half, and is taken as at least 1."


class Counts(results.Results):
    unit = "crossings"

    def score(self, figure: float) -> float:
        """Downwards, since the emulator and other work can only add time."""
        return max(1, math.floor(2 * (figure + 0.1)) / 2)

    def cell(self, figure: float) -> str:
        return f"{figure:.1f}"


def lines_of(job: subprocess.Popen[bytes]) -> Iterator[str]:
    """Until the job ends, or has been silent for so long that it must have hung."""
    assert job.stdout
    while select.select([job.stdout], [], [], SILENCE_SECONDS)[0]:
        if not (line := job.stdout.readline()):
            return
        yield line.decode(errors="replace")


def run_once(command: list[str], rows: list[str]) -> tuple[dict[str, float], str]:
    """Milliseconds for the rows before the first that fails, and the first line of complaint."""
    times, complaints = {}, []
    with subprocess.Popen(
        [*command, *rows],
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as job:
        for line in lines_of(job):
            if figure := results.ROW.match(line):
                times[figure[1]] = float(figure[2]) / 1000
            elif re.search(r"\w", line):
                complaints.append(line.strip())
        job.terminate()
    return times, complaints[0] if complaints else "it hung or ended without a word"


def run_rows(name: str, command: list[str], rows: list[str]) -> dict[str, float]:
    """Starts the program again after each row that fails."""
    times: dict[str, float] = {}
    while rows:
        found, cause = run_once(command, rows)
        times |= found
        if rows := [row for row in rows if row not in found]:
            print(f"{name} failed in {rows.pop(0)}: {cause}", file=sys.stderr)
    return times


def race(mpis: list[Contestant], folder: Path, pattern: str, delay_ms: int) -> None:
    """On the first of the two guests."""
    subprocess.run(["guest-link", "impair", "delay", f"{delay_ms}ms"], check=True)
    counts = Counts()
    for suffix, (_, names, settings) in GROUPS.items():
        rows = [row for row in names.split() if re.search(pattern, row + suffix)]
        for mpi in mpis if rows else []:
            print(f"{mpi.name}: {len(rows)} rows{suffix}", file=sys.stderr)
            launch = replace(mpi, environment=mpi.environment | settings).command(2, "node1,node2")
            found = run_rows(mpi.name, [*launch, str(mpi.program(folder, SOURCE))], rows)
            for row, milliseconds in found.items():
                counts.add(row + suffix, mpi.name, milliseconds / delay_ms)
    print(results.table(counts))
    if ratios := counts.ratios():
        print(f"\n{RULE}")
        for suffix, (title, _, _) in GROUPS.items():
            part = {row: ratios[row] for row in ratios if row.partition("/")[2] == suffix[1:]}
            if part and part != ratios:
                print(results.headline(title, part))
        print(results.headline("All", ratios))
