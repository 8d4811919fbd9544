"""Prints each result as it comes, and the totals."""

from __future__ import annotations

import re
from collections import defaultdict

from .plan import Run

SKIP_STATUS = 77
TIMEOUT_STATUS = 124
LINES_SHOWN = 60


def shortened(output: str) -> str:
    lines = output.splitlines()
    if len(lines) > LINES_SHOWN:
        half = LINES_SHOWN // 2
        lines = [*lines[:half], f"[{len(lines) - LINES_SHOWN} lines left out]", *lines[-half:]]
    return "\n".join(lines)


class Report:
    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.passed = 0
        self.skipped = 0
        self.failures: list[str] = []
        self.seconds: defaultdict[str, float] = defaultdict(float)

    def add_run(self, run: Run, status: int, seconds: float, output: str) -> None:
        device = "strict" if run.is_strict else run.device
        where = run.place if run.place in ("pair", "tcp") else device
        self.seconds["host" if where == "none" else where] += seconds
        self.add(run.label, status, seconds, output)

    def add(self, label: str, status: int, seconds: float, output: str) -> None:
        reason = re.search(r"skipped: (.*)", output)
        if status == 0:
            self.passed += 1
            self.show("ok", seconds, label, output if self.verbose else "")
        elif status == SKIP_STATUS and reason:
            self.skipped += 1
            self.show("skip", seconds, f"{label}: {reason[1]}", "")
        else:
            self.failures.append(label)
            cause = "timed out" if status == TIMEOUT_STATUS else f"exit code {status}"
            self.show("FAIL", seconds, f"{label}: {cause}", output)

    def show(self, verdict: str, seconds: float, text: str, output: str) -> None:
        print(f"{verdict:4} {seconds:6.1f}s  {text}", flush=True)
        for line in (output if self.verbose else shortened(output)).splitlines():
            print("    | " + line, flush=True)

    def finish(self) -> bool:
        """True if something ran and nothing failed."""
        if len(self.seconds) > 1:
            print(
                "time:", ", ".join(f"{where} {took:.0f} s" for where, took in self.seconds.items())
            )
        for label in self.failures:
            print("failed: " + label)
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        print(f"{self.passed} passed, {len(self.failures)} failed{skipped}", flush=True)
        return not self.failures and self.passed + self.skipped > 0
