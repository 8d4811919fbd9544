"""Turns head comments and the user's selection into runs: commands with their environments."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from .heads import (
    ADAPTER_PROFILES,
    COMMON_PROFILES,
    DEVICES,
    ROOT,
    STRICT_DEVICES,
    TESTS,
    VERBS_PLACES,
    Head,
    RunLine,
    name_of,
    read_head,
)
from .programs import BuildTree

DENY = TESTS / "support/deny.c"
STRICT_DEVICE = TESTS / "strict/device/device.c"
# Where "strict" stands for the adapters' profiles too, under --full or --device strict.
ADAPTER_TESTS = ["ib", "strict", "p2p/modes", "p2p/traffic", "osc/passive", "osc/random"]
CONNECTIONS = "VERBATIM_IB_MAX_CONNECTIONS"
# Where the quick suite runs a line on several devices, its first or last run may get a limit.
LIMITS_IN_TURN = [(-1, 0), None, (-1, 1), None, (0, 0), None, (-1, 0), None, (0, 1), None]
NOBODY = "65534"
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "verify_asan_link_order=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:allocator_may_return_null=1",
}
MEMCHECK = ["valgrind", "-q", "--error-exitcode=99", "--leak-check=full"]


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) or fnmatch(name, pattern + "/*") for pattern in patterns)


@dataclass
class Selection:
    patterns: list[str]
    places: list[str]
    devices: list[str] | None  # None: what the suite asks for.
    ranks: list[int] | None
    connections: list[int] | None
    is_lossy: bool
    has_two_guests: bool
    suite: str
    seed: int

    def names(self, path: Path) -> bool:
        return not self.patterns or matches(name_of(path), self.patterns)


@dataclass
class Run:
    head: Head
    line: RunLine
    place: str
    device: str
    ranks: int
    suite: str
    seed: int
    connections: int | None = None
    is_lossy: bool = False
    is_split: bool = False  # Between two guests, though its place has one.
    tool: str = ""

    @property
    def has_two_guests(self) -> bool:
        return self.is_split or self.place == "pair"

    @property
    def is_strict(self) -> bool:
        return self.device in STRICT_DEVICES

    @property
    def label(self) -> str:
        line = self.line
        words = [self.head.name, self.place + (f":{self.device}" if self.device != "none" else "")]
        words += [f"ranks={self.ranks}"] if self.ranks else []
        words += [
            f"{key.removeprefix('VERBATIM_')}={text}" for key, text in line.environment.items()
        ]
        words += [f"deny={denial}" for denial in line.denials]
        words += [f"memlock={line.memlock >> 10}K"] if line.memlock is not None else []
        words += [f"socket_buffers={line.socket_buffers >> 10}K"] if line.socket_buffers else []
        words += line.mpirun_flags + line.arguments
        words += [f"connections={self.connections}"] if self.connections is not None else []
        words += ["lossy"] * self.is_lossy + ["two-guests"] * self.is_split
        words += [f"under={self.tool}"] if self.tool else []
        return " ".join(words + ([f"seed={self.seed}"] if self.seed != 1 else []))

    def programs(self) -> list[Path]:
        return [self.head.path, *self.head.uses, DENY, *([STRICT_DEVICE] if self.is_strict else [])]

    def place_environment(self) -> dict[str, str]:
        if self.place == "mixed" and not self.is_split:
            return {"VERBATIM_PRETEND_HOSTS": str(self.line.hosts)}
        if self.place == "tcp":
            # As in a scheduler's allocation, so that every mpirun and spawn uses all the hosts.
            return {"VERBATIM_TRANSPORT": "shm,tcp", "PBS_NODEFILE": "/run/nodes"}
        transport = {"shm": "shm", "ib": "ib", "rails": "ib"}.get(self.place)
        return {"VERBATIM_TRANSPORT": transport} if transport else {}

    def environment(self, tree: BuildTree) -> dict[str, str]:
        helpers = [tree.program(read_head(path)).parent for path in [*self.head.uses, DENY]]
        folders = dict.fromkeys([tree.path / "bin", *helpers, ROOT / "scripts/guest.d/bin"])
        environment = {
            "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin", "/sbin"]),
            "TEST_ROOT": str(ROOT),
            "TEST_BUILD": str(tree.path),
            "TEST_PLACE": self.place,
            "TEST_DEVICE": self.device,
            "TEST_RANKS": str(self.ranks),
            "TEST_SUITE": "quick" if self.suite == "quick" else "full",
            "TEST_SEED": str(self.seed),
        }
        if tree.is_sanitized or self.tool:
            environment |= SANITIZER_OPTIONS | {"TEST_SANITIZED": "yes"}
        if self.tool == "checker":
            environment["VERBATIM_CHECK"] = "1"
        if self.connections is not None:
            environment[CONNECTIONS] = str(self.connections)
        if self.is_strict:
            if self.is_lossy:
                environment["STRICT_DATAGRAM_FAULTS"] = "often"
            environment["LD_PRELOAD"] = str(tree.program(read_head(STRICT_DEVICE)))
            if self.line.memlock is not None:
                environment["STRICT_MEMLOCK"] = str(self.line.memlock)
            environment["STRICT_PROFILE"] = self.device
            if self.device != "subnets":
                environment["STRICT_DEVICES"] = "2" if self.place == "rails" else "1"
        return environment | self.place_environment() | self.line.environment

    def command(self, tree: BuildTree, as_root: bool) -> list[str]:
        # Under nohup or in the background, a test would inherit ignored or blocked signals.
        command = ["env", "--default-signal"]
        if self.line.memlock is not None:
            command += ["prlimit", f"--memlock={self.line.memlock}"]
            command += unprivileged() if as_root else []
        for denial in self.line.denials:
            command += ["deny", denial]
        if self.place == "tcp":
            command += [str(ROOT / "scripts/netns"), "--hosts", str(self.line.hosts)]
            if self.line.socket_buffers:
                command += ["netns-buffers", str(self.line.socket_buffers)]
        if self.head.path.suffix == ".sh":
            command.append("bash")
        elif self.ranks:
            command += ["mpirun", "-n", str(self.ranks), *self.line.mpirun_flags]
            if self.has_two_guests:
                command += ["--host", f"node1:{(self.ranks + 1) // 2},node2:{self.ranks // 2}"]
        if self.tool == "memcheck":
            command += MEMCHECK
            command += [f"--suppressions={STRICT_DEVICE.parent}/memcheck.supp"] * self.is_strict
        return [*command, str(tree.program(self.head)), *self.line.arguments]


def unprivileged() -> list[str]:
    """The one capability kept lets it reach a build tree in root's home folder."""
    capability = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *capability]


def profiles_for(head: Head, place: str, selection: Selection) -> list[str]:
    """What "strict" on a run line stands for."""
    asked = selection.devices or []
    is_thorough = matches(head.name, ADAPTER_TESTS) and (
        selection.suite == "full" or "strict" in asked
    )
    # Tests in the other places may count on having one device.
    fitting = [name for name in ADAPTER_PROFILES if name != "subnets" or place == "rails"]
    return [*COMMON_PROFILES, *(fitting if is_thorough else []), *set(asked) & {*ADAPTER_PROFILES}]


def devices_for(
    head: Head, line: RunLine, place: str, selection: Selection, turn: int
) -> list[str]:
    if place not in VERBS_PLACES:
        device = "real" if place == "pair" else "none"
        return [device] if selection.devices is None or device in selection.devices else []
    named = line.devices + (
        profiles_for(head, place, selection) if "strict" in line.devices else []
    )
    wanted = [
        name for name in DEVICES if name in named and (name == "real" or STRICT_DEVICE.exists())
    ]
    if selection.devices is not None:
        asked = [*selection.devices, *(STRICT_DEVICES if "strict" in selection.devices else ())]
        return [name for name in wanted if name in asked]
    strict = [name for name in wanted if name != "real"]
    takes_turns = selection.suite != "full" and ("real" in wanted or selection.connections)
    if not takes_turns or not strict:
        return wanted
    return [name for name in wanted if name in ("real", strict[turn % len(strict)])]


def can_be_split(run: Run) -> bool:
    """What a run line does to mpirun's process would not reach the second guest."""
    line = run.line
    is_job = run.head.path.suffix == ".c" and run.ranks > 1 and line.hosts == 2
    is_plain = line.split and line.memlock is None and not line.denials
    return is_job and is_plain and run.device == "real" and run.place in ("ib", "mixed")


def under_conditions(run: Run, selection: Selection) -> Iterator[Run]:
    """The run as --lossy and --two-guests ask, if it can be."""
    is_split = selection.has_two_guests and run.place != "pair"
    if run.device != "none" and (can_be_split(run) or not is_split):
        # Within one guest, traffic never meets netem.
        can_lose = run.is_strict or is_split or run.place == "pair"
        yield replace(run, is_split=is_split, is_lossy=selection.is_lossy and can_lose)


def runs_at(first: Run, selection: Selection, turn: int) -> Iterator[Run]:
    """Those of one run line, place and number of ranks."""
    if selection.connections and not first.line.datagrams:
        return
    is_pinned = CONNECTIONS in first.line.environment or not first.line.datagrams
    limits: list[int | None] = [] if is_pinned else [*(selection.connections or ())]
    takes_turns = selection.suite == "quick" and not (selection.devices or is_pinned)
    in_turn = LIMITS_IN_TURN[turn % len(LIMITS_IN_TURN)] if takes_turns else None
    for offset, limit in enumerate(limits or [None]):
        devices = devices_for(first.head, first.line, first.place, selection, turn + offset)
        runs = [replace(first, device=device, connections=limit) for device in devices]
        if selection.connections or selection.is_lossy or selection.has_two_guests:
            runs = [each for run in runs for each in under_conditions(run, selection)]
        elif in_turn and len(runs) > 1:
            index, connections = in_turn
            runs[index].connections = connections
        yield from runs


def runs_of(head: Head, selection: Selection) -> Iterator[Run]:
    turn = zlib.crc32(head.name.encode())  # In the quick suite the strict profiles take turns.
    for line in head.runs:
        if selection.suite not in line.suites:
            continue
        for place in line.places:
            for ranks in line.ranks:
                turn += place in VERBS_PLACES
                if place in selection.places and ranks in (selection.ranks or line.ranks):
                    first = Run(head, line, place, "none", ranks, selection.suite, selection.seed)
                    yield from runs_at(first, selection, turn)
