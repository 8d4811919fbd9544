"""Reads the comment at the head of a test, which says how it is built and run."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "test"

VERBS_PLACES = ("ib", "mixed", "rails")
PLACES = ("host", "shm", "tcp", *VERBS_PLACES, "pair")
COMMON_PROFILES = ("mlx5", "meagre", "lid")
ADAPTER_PROFILES = ("bnxt_re", "irdma", "subnets")
STRICT_DEVICES = (*COMMON_PROFILES, *ADAPTER_PROFILES)
DEVICES = ("real", *STRICT_DEVICES)
SUITES = ("quick", "full", "soak")
KINDS = ("mpi", "unit", "static", "plain", "library")
DENIALS = ("cma", "userfaultfd", "membarrier")


class HeadError(Exception):
    """A head comment that cannot be understood."""


@dataclass
class RunLine:
    ranks: list[int] = field(default_factory=lambda: [0])  # 0: not under mpirun.
    places: list[str] = field(default_factory=lambda: ["host"])
    devices: list[str] = field(default_factory=lambda: ["real", "strict"])
    suites: list[str] = field(default_factory=lambda: ["quick", "full"])
    denials: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    mpirun_flags: list[str] = field(default_factory=list)
    hosts: int = 2
    limit: int = 60
    memlock: int | None = None
    socket_buffers: int | None = None
    sanitize: bool = True
    datagrams: bool = True
    split: bool = True


@dataclass
class Head:
    path: Path
    runs: list[RunLine] = field(default_factory=list)
    kind: str = "mpi"
    sources: list[Path] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    uses: list[Path] = field(default_factory=list)

    @property
    def name(self) -> str:
        return name_of(self.path)


def name_of(path: Path) -> str:
    base = TESTS if path.is_relative_to(TESTS) else ROOT
    return str(path.relative_to(base).with_suffix(""))


def choices(text: str, allowed: tuple[str, ...]) -> list[str]:
    words = text.split(",")
    for word in words:
        if word not in allowed:
            raise HeadError(f"'{word}' is not one of {', '.join(allowed)}")
    return words


def devices(text: str) -> list[str]:
    return choices(text, ("strict", *DEVICES))


def byte_count(text: str) -> int:
    shift = {"K": 10, "M": 20, "G": 30}.get(text[-1:], 0)
    return int(text[:-1] if shift else text) << shift


def set_run_key(line: RunLine, key: str, value: str) -> None:
    if key == "ranks":
        line.ranks = [int(count) for count in value.split(",")]
    elif key == "on":
        line.places = choices(value, PLACES)
    elif key == "device":
        line.devices = devices(value)
    elif key == "only":
        line.suites = choices(value, SUITES)
    elif key == "deny":
        line.denials = choices(value, DENIALS)
    elif key == "args":
        line.arguments = shlex.split(value)
    elif key == "mpirun":
        line.mpirun_flags = shlex.split(value)
    elif key == "hosts":
        line.hosts = int(value)
    elif key == "limit":
        line.limit = int(value)
    elif key == "memlock":
        line.memlock = byte_count(value)
    elif key == "socket_buffers":
        line.socket_buffers = byte_count(value)
    elif key in ("sanitize", "datagrams", "split"):
        setattr(line, key, choices(value, ("yes", "no")) == ["yes"])
    elif key.isupper():
        line.environment[key] = value
    else:
        raise HeadError(f"'{key}' means nothing on a run line")


def parse_run_line(words: list[str]) -> RunLine:
    line = RunLine()
    for word in words:
        key, _, value = word.partition("=")
        set_run_key(line, key, value)
    return line


def find_file(head: Head, name: str) -> Path:
    for folder in (head.path.parent, TESTS, ROOT):
        if (folder / name).is_file():
            return (folder / name).resolve()
    raise HeadError(f"there is no file {name}")


def parse_build_line(head: Head, words: list[str]) -> None:
    for word in words:
        if word in KINDS:
            head.kind = word
        elif word.startswith("-"):
            head.flags.append(word)
        else:
            head.sources.append(find_file(head, word))


def directives(path: Path) -> Iterator[tuple[str, list[str]]]:
    for text in path.read_text().splitlines():
        if not text.startswith("//" if path.suffix == ".c" else "#"):
            return
        if found := re.match(r"(?://|#) (run|build|uses):(.*)", text):
            yield found[1], shlex.split(found[2])
        elif re.search(r"\brun: \w+=|^\W+\w+=", text):
            raise HeadError(f"part of a run line has strayed, and each is one line: {text}")


def read_head(path: Path) -> Head:
    head = Head(path)
    try:
        for directive, words in directives(path):
            if directive == "run":
                head.runs.append(parse_run_line(words))
            elif directive == "build":
                parse_build_line(head, words)
            else:
                head.uses += [find_file(head, word) for word in words]
    except ValueError as error:
        raise HeadError(str(error)) from error
    return head


def discover() -> tuple[list[Head], dict[Path, str]]:
    """The tests, and the files that are wrong: a mistake must not make a test vanish."""
    heads, mistakes = [], {}
    for path in sorted([*TESTS.glob("*/*.c"), *TESTS.glob("*/*.sh")]):
        try:
            if path.parent.name not in ("runner", "support"):
                heads.append(read_head(path))
        except HeadError as error:
            mistakes[path] = f"head comment: {error}"
    wanted = {path for head in heads for path in head.uses + head.sources}
    for head in heads:
        if not head.runs and head.path not in wanted:
            mistakes[head.path] = (
                "it has no 'run:' line, and no test names it in 'uses:' or 'build:'"
            )
    return [head for head in heads if head.runs], mistakes
