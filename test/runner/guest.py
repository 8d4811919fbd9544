"""Runs a batch of tests in one boot of scripts/guest. guest.sh is the half inside."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from .heads import ROOT
from .host import end_group
from .plan import Run
from .programs import BuildTree
from .report import Report

GUEST = str(ROOT / "scripts/guest")
SLOWDOWN = 3  # Time limits are generous already, so they need not grow as emulation slows.
BOOT_SECONDS = 300
DATAGRAM_FAULTS = "loss 3% duplicate 3% delay 2ms reorder 95%"
INHERITED = ("VERBATIM_", "ASAN_", "LSAN_", "UBSAN_", "TSAN_")


def machine_has_device() -> bool:
    return subprocess.run([GUEST, "--has-device"], check=False).returncode == 0


def time_limit(run: Run, patience: float) -> int:
    return int(run.line.limit * patience * (1 if run.suite == "soak" else SLOWDOWN)) + 1


def batch_line(number: int, run: Run, tree: BuildTree, patience: float) -> str:
    inherited = {key: text for key, text in os.environ.items() if key.startswith(INHERITED)}
    environment = [f"{key}={text}" for key, text in (inherited | run.environment(tree)).items()]
    place = "pair" if run.has_two_guests else run.place
    words = ["run_test", str(number), str(time_limit(run, patience)), place, *environment]
    impairment = f"guest-link impair-ud {DATAGRAM_FAULTS} && " if run.is_lossy else ""
    return impairment + shlex.join(words + run.command(tree, as_root=True))


def read_log(share: Path, number: int) -> str:
    log = share / f"{number}.log"
    return log.read_text(errors="replace") if log.exists() else ""


def run_in_guest(runs: list[Run], tree: BuildTree, patience: float, report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="vb-guest-") as folder:
        share = Path(folder)
        lines = [batch_line(number, run, tree, patience) for number, run in enumerate(runs)]
        (share / "batch").write_text("\n".join(lines) + "\n")
        limit = BOOT_SECONDS + sum(time_limit(run, patience) for run in runs)
        command = [GUEST, "--always", "--share", folder, "--limit", str(limit)]
        command += ["--pair"] if runs[0].has_two_guests else []
        command += ["bash", str(Path(__file__).with_suffix(".sh")), folder]
        pending, console = dict(enumerate(runs)), ""
        guest = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        try:
            for line in (raw.decode(errors="replace") for raw in guest.stdout or ()):
                if found := re.match(r"result (\d+) (\d+) (\d+)", line):
                    number, status, microseconds = map(int, found.groups())
                    output = read_log(share, number) + console
                    report.add_run(pending.pop(number), status, microseconds / 1e6, output)
                    console = ""
                else:
                    console += line
        finally:
            end_group(guest)
        for number, run in pending.items():
            report.add(run.label, 1, 0, f"{read_log(share, number)}{console}The guest ended early.")
            console = ""
