"""Builds bench/ for Verbatim and each peer, interleaves the runs and prints the ratios."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from race import contestants, crossings, one_host, perftest, results, tcp, threads
from race.contestants import Contestant, Network
from race.jobs import BENCH, ROOT, Job, chosen_jobs, is_on_one_host, run_job


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    add = parser.add_argument
    add(
        "peers",
        nargs="*",
        type=Path,
        metavar="PREFIX",
        help="other MPIs, or other builds of Verbatim (Debian's packages)",
    )
    add("--build", type=Path, default=ROOT / "build", help="Verbatim's prefix or build tree")
    add("--rows", default="", metavar="REGEX", help="only the rows whose names match")
    add("--rounds", type=int, help="runs of each contestant (7, or 5 under --threads)")
    add("--sweep", action="store_true", help="four rows at each power of two from 8 B to 16 MiB")
    add("--threads", action="store_true", help="the rows for 1 and 2 threads, on shared memory")
    add("--verbs", action="store_true", help="on this machine's device, else in a guest")
    add("--tcp", action="store_true", help="between two network namespaces, or the --hosts")
    add("--crossings", action="store_true", help="count crossings of the link between two guests")
    add("--delay", type=int, default=100, metavar="MS", help="of the link under --crossings (100)")
    add("--device", default="rxe0:1", help="for UCX and perftest under --verbs (rxe0:1)")
    add("--gid-index", type=int, default=1, help="for perftest under --verbs (1)")
    add("--hosts", metavar="A,B", help="one rank on each of two hosts that share this folder")
    add("--plot", type=Path, metavar="FILE", help="write the ratios as SVG")
    add("--programs", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.crossings and (options.verbs or options.hosts or options.plot):
        parser.error("--crossings runs in two guests, and takes no --verbs, --hosts or --plot")
    if options.threads and (options.verbs or options.crossings or options.hosts or options.plot):
        parser.error("--threads takes no --verbs, --crossings, --hosts or --plot")
    if options.tcp and (options.verbs or options.crossings or options.threads):
        parser.error("--tcp takes no --verbs, --crossings or --threads")
    if options.sweep and (options.crossings or options.threads):
        parser.error("--sweep takes no --crossings or --threads")
    options.rounds = options.rounds or (5 if options.threads else 7)
    if options.verbs and not options.hosts:
        for row in (row for job in chosen_jobs(options) for row in job.rows):
            if row in perftest.ROWS and not shutil.which(perftest.ROWS[row][0]):
                parser.error(
                    f"--verbs sets {row} beside perftest's figure: "
                    "install the package perftest, or choose other --rows"
                )
    return options


def floors(
    options: argparse.Namespace, ours: Contestant, folder: Path, rows: list[str]
) -> Mapping[str, float | None]:
    if options.tcp:
        return tcp.bare(ours, folder, options.hosts, rows)
    if options.hosts:
        return {}
    wanted = [row for row in rows if row in perftest.ROWS]
    return {row: perftest.measure(row, options.device, options.gid_index) for row in wanted}


def race(options: argparse.Namespace, mpis: list[Contestant], folder: Path) -> None:
    if options.tcp:
        mpis = tcp.proven(mpis, folder, options.hosts)
    found = results.Results()
    hopeless: dict[str, set[str]] = {contestant.name: set() for contestant in mpis}
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        for job in chosen_jobs(options):
            for contestant in mpis:
                lost = hopeless[contestant.name]
                if options.tcp:
                    lost |= tcp.settled(found, contestant.name)
                for row, own in run_job(job, contestant, folder, options.hosts, lost).items():
                    found.add(row, contestant.name, own[0].microseconds)
                # One that has worked before gets another chance.
                lost -= {row for row in found.samples if contestant.name in found.samples[row]}
        for row, floor in floors(options, mpis[0], folder, list(found.samples)).items():
            if floor:
                found.add(row, results.FLOORS[options.verbs], floor)
    print(results.table(found))
    if ratios := found.ratios():
        print(f"\n{results.headlines('All', ratios)}")
    if options.plot:
        options.plot.write_text(results.plot(found, "TCP" if options.tcp else "Verbs"))


def race_threads(options: argparse.Namespace, mpis: list[Contestant], folder: Path) -> None:
    for contestant in mpis:
        contestant.compile(threads.SOURCE, folder, ["-O3", "-march=native", "-pthread"])
    rows = [row for row in threads.rows() if re.search(options.rows, row)]
    setups = [setup for contestant in mpis for setup in threads.setups(contestant, rows)]
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        for setup in setups:
            job = Job(threads.SOURCE, setup.rows)
            found = run_job(job, setup.contestant, folder, None, setup.hopeless)
            setup.add({row: own[0].microseconds for row, own in found.items()})
    print(threads.report(rows, setups))


def build(options: argparse.Namespace, mpis: list[Contestant], folder: Path, native: bool) -> None:
    flags = ["-O3", "-march=native"] if native else ["-O3"]
    sources = {job.source for job in chosen_jobs(options)}
    for source in sources | {tcp.PROOF} if options.tcp else sources:
        for contestant in mpis:
            contestant.compile(source, folder, flags)
    bare = tcp.BARE if options.tcp else BENCH / "bare/bare.c"
    subprocess.run(["cc", *flags, "-D_GNU_SOURCE", bare, "-o", folder / bare.stem], check=True)


def command_again(folder: Path, more: list[str]) -> list[str]:
    return [sys.executable, "-m", "race", *sys.argv[1:], "--programs", str(folder), *more]


def run_again_in_guest(folder: Path, guest_flags: list[str], more: list[str]) -> None:
    guest = [str(ROOT / "scripts/guest"), *guest_flags, "--share", str(folder), "--limit", "14400"]
    variables = [f"PYTHONPATH={BENCH}", "BENCH_SECONDS=0.02"]
    subprocess.run([*guest, "env", *variables, *command_again(folder, more)], check=True)


def race_in_guest(options: argparse.Namespace, folder: Path) -> None:
    print(
        "This machine has no verbs device: these are figures of soft-RoCE in a guest.", flush=True
    )
    run_again_in_guest(folder, [], ["--plot", str(folder / "plot.svg")])
    if options.plot:
        options.plot.write_text((folder / "plot.svg").read_text())


def keep_emulator_tlb_sized() -> None:
    """QEMU resizes its TLB only when a core changes address space. Without that, a row that touches
    many pages is up to four times slower in some runs. These wake each core until we end."""
    for core in os.sched_getaffinity(0):
        idler = ["tail", f"--pid={os.getpid()}", "--sleep-interval=0.02", "--follow", "/dev/null"]
        subprocess.Popen(["taskset", "--cpu-list", str(core), *idler])


def main() -> None:
    options = parse_options()
    network = Network("tcp") if options.tcp else None
    if options.verbs or options.crossings:
        network = Network("ib", options.device)
    mpis = [
        contestants.verbatim(contestants.VERBATIM, options.build.resolve(), network),
        *contestants.peers([p.resolve() for p in options.peers], network),
    ]
    if options.programs:
        if options.crossings:
            crossings.race(mpis, options.programs, options.rows, options.delay)
        elif options.tcp:
            race(options, tcp.pinned_apart(mpis, options.programs), options.programs)
        else:
            keep_emulator_tlb_sized()
            race(options, mpis, options.programs)
        return
    in_guest = (
        options.verbs
        and not options.hosts
        and subprocess.run([ROOT / "scripts/guest", "--has-device"]).returncode != 0
    )
    with tempfile.TemporaryDirectory(prefix="race-", dir="." if options.hosts else None) as name:
        folder = Path(name).resolve()
        if options.crossings:
            for contestant in mpis:
                contestant.compile(crossings.SOURCE, folder, ["-O2"])
            run_again_in_guest(folder, ["--pair"], [])
            return
        if options.threads:
            race_threads(options, mpis, folder)
            return
        build(options, mpis, folder, native=not in_guest)
        if in_guest:
            race_in_guest(options, folder)
        elif options.tcp and not options.hosts:
            again = command_again(folder, ["--hosts", "node1,node2"])
            sys.exit(subprocess.run([ROOT / "scripts/netns", *again]).returncode)
        elif is_on_one_host(options):
            one_host.race(options, mpis, folder)
        else:
            race(options, mpis, folder)


main()
