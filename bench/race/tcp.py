"""The race over TCP: cores for two namespaces, the proof of the link, and the bare sockets."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from race import results
from race.contestants import VERBATIM, Contestant

BENCH = Path(__file__).resolve().parent.parent
BARE = BENCH / "bare/sockets.c"
PROOF = BENCH / "link/link.c"
SHARE = re.compile(r"^(.+): ([\d.]+) crossed$", re.MULTILINE)
TIMEOUT = ["timeout", "60"]
TRIAL_ROUNDS = 3
LONG_MICROSECONDS = 10_000
OWN_ROWS = {"latency-16KiB", "latency-256KiB"}  # Either side of the usual eager limits over TCP.


def two_cores() -> tuple[int, int]:
    """Not two threads of one core, if there is a choice."""
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise SystemExit("compare: --tcp needs two processors, or --hosts.")

    def core(processor: int) -> str:
        siblings = Path(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list")
        return siblings.read_text() if siblings.exists() else ""

    return first, next((other for other in others if core(other) != core(first)), others[0])


def pinned_apart(mpis: list[Contestant], folder: Path) -> list[Contestant]:
    """Each namespace is a host to a launcher, which would bind both ranks to the first core."""
    first, second = two_cores()
    script = folder / "pin.sh"
    script.write_text(
        f'[ "$(uname -n)" = node1 ] && core={first} || core={second}\n'
        'exec taskset --cpu-list "$core" "$@"\n'
    )
    unbound = ["--bind-to", "none"]
    return [replace(mpi, binding_flags=unbound, wrapper=["sh", str(script)]) for mpi in mpis]


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*TIMEOUT, *command], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def proven(mpis: list[Contestant], folder: Path, hosts: str) -> list[Contestant]:
    """Those that run at all. It is an error if one's data goes by another way than the network."""
    running = []
    for mpi in mpis:
        done = _run([*mpi.command(2, hosts), str(mpi.program(folder, PROOF))])
        shares = {way: float(share) for way, share in SHARE.findall(done.stdout)}
        said = ", ".join(f"{share:.0%} of {way}" for way, share in shares.items())
        if any(share < 1 for share in shares.values()):
            raise SystemExit(
                f"compare: {mpi.name} does not use TCP between {hosts}: the interfaces carried "
                f"only {said}. Name two different hosts, and unset any choice of its transport."
            )
        if shares:
            print(f"{mpi.name}: the interfaces carried {said}", file=sys.stderr)
        if done.returncode == 0:
            running.append(mpi)
        elif mpi.name == VERBATIM:
            raise SystemExit(f"compare: {mpi.name} cannot run over TCP: {results.cause(done)}")
        else:
            print(f"{mpi.name} is left out: {results.cause(done)}")
    return running


def settled(found: results.Results, name: str) -> set[str]:
    """The long rows in which this peer trails another after some rounds. It runs them no more."""
    rows = set()
    for row, samples in found.samples.items():
        best = {peer: min(samples[peer]) for peer in found.peers(row)}
        if (
            name in best
            and len(samples[name]) >= TRIAL_ROUNDS
            and best[name] > max(LONG_MICROSECONDS, min(best.values()))
        ):
            rows.add(row)
    return rows


def bare(ours: Contestant, folder: Path, hosts: str, rows: list[str]) -> dict[str, float]:
    """Our launcher starts each end as a job of one rank, which binds it as the ranks are."""
    first, second = hosts.split(",")[:2]
    program = str(folder / BARE.stem)
    rows = [row for row in rows if f'"{row}"' in BARE.read_text()]
    if not rows:
        return {}
    listen = [*TIMEOUT, *ours.command(1, second), program, "listen", *rows]
    with subprocess.Popen(listen, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as listener:
        assert listener.stdout
        port = listener.stdout.readline().decode().strip()
        done = _run([*ours.command(1, first), program, f"{second}:{port}", *rows])
        if done.returncode != 0:
            print(f"{BARE.name} failed: {results.cause(done)}", file=sys.stderr)
            listener.terminate()
    return {row: float(figure) for row, figure in results.ROW.findall(done.stdout)}
