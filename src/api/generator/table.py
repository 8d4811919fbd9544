"""Reads the function table. docs/internals/function-table.md describes its syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import kinds

FLAGS = [
    "anytime",
    "buffered",
    "c_only",
    "collective",
    "exclusive",
    "extension",
    "forms",
    "hot",
    "io",
    "joins",
    "parallel",
    "polls",
    "process",
    "raw",
    "ready",
    "synchronises",
    "synchronous",
    "tool",
    "unlocked",
    "variadic",
]
OPTIONS = ("formerly:", "inline:", "lockfree:", "locks:", "receives:", "sends:", "short:")

ENTRY = re.compile(r"(\w+)\((.*?)\)\s*(?:-> (\w+))?([\w: ]*)(?:(=>?) (.*))?")
PARAMETER = re.compile(
    r"(?:(\w*)(\{))?(?:(out|inout|ref) )?(\w+)(?:: (\w+))?(\?)?(?:\[(.+)\])?(\})?"
)


class TableError(Exception):
    pass


@dataclass(frozen=True)
class Parameter:
    name: str
    kind_name: str
    direction: str = "in"  # Or out, inout, or ref: passed by address, and only read.
    optional: bool = False
    length: str = ""  # Of an array, or the room in a string.
    condition: str = ""  # A key of kinds.CONDITIONS.
    place: str = ""  # The buffer that makes this parameter void by being MPI_IN_PLACE.

    @property
    def kind(self) -> kinds.Kind:
        return kinds.find(self.kind_name)

    @property
    def is_array(self) -> bool:
        return bool(self.length) and self.kind_name != "string"

    @property
    def by_address(self) -> bool:
        """Whether the C parameter points to one value of its kind."""
        if self.is_array or self.kind.is_pointer or self.kind_name in kinds.OPAQUE:
            return False
        return self.direction != "in"


@dataclass(frozen=True)
class Function:
    name: str  # Without MPI_.
    parameters: tuple[Parameter, ...]
    flags: frozenset[str]
    result: str  # The kind of what it returns in place of an error code, or "".
    body: str  # A C expression, or a function to call with all the arguments.
    is_twin: bool = False
    description: str = ""  # A collective's `struct vb_coll_call`, as an expression.

    @property
    def c_name(self) -> str:
        prefix = "MPIX_" if "extension" in self.flags else "MPI_"
        return prefix + self.name + ("_c" if self.is_twin else "")

    @property
    def is_raw(self) -> bool:
        return bool(self.flags & {"raw", "tool", "unlocked"})

    @property
    def only_locates(self) -> bool:
        """Whether it tells where a buffer is, and does nothing with its contents."""
        return [p.kind_name for p in self.parameters] == ["address", "aint"]

    @property
    def polls(self) -> bool:
        """Whether programs call it in a loop until something has happened."""
        has_flag = any(p.kind_name == "logical" and p.direction == "out" for p in self.parameters)
        asks = has_flag and self.first("request", "source", "win") and not self.first("keyval")
        return bool(asks) or "polls" in self.flags

    @property
    def packs(self) -> bool:
        """Whether its buffer is only copied to or from a position in another."""
        return any(p.name == "position" for p in self.parameters)

    @property
    def sends(self) -> bool:
        """Whether it sends a message, or makes a request that does."""
        return bool(self.first("dest") and self.first("buffer")) and not self.is_partitioned_receive

    @property
    def receives(self) -> bool:
        asks = self.first("source", "message") or self.is_partitioned_receive
        return bool(asks and self.first("buffer"))

    @property
    def is_partitioned_receive(self) -> bool:
        """The standard calls its source `dest`."""
        return self.name == "Precv_init"

    @property
    def persists(self) -> bool:
        return self.name.endswith("_init") and bool(self.first("request"))

    @property
    def is_collective(self) -> bool:
        """Whether all members of its first communicator, window or file must call it."""
        return bool(self.flags & {"collective", "forms", "synchronises"})

    @property
    def makes_request(self) -> bool:
        return any(p.kind_name == "request" and p.direction == "out" for p in self.parameters)

    @property
    def synchronises(self) -> bool:
        """Whether it is a collective with no data that cannot end before all have called it."""
        return "synchronises" in self.flags

    @property
    def begins_split(self) -> bool:
        return self.name.endswith("_begin")

    @property
    def ends_split(self) -> bool:
        return self.name.endswith("_end")

    @property
    def joins(self) -> bool:
        """Whether it may wait for something outside the job."""
        return "joins" in self.flags

    @property
    def sends_ready(self) -> bool:
        return "ready" in self.flags

    @property
    def sends_standard(self) -> bool:
        """Whether it sends in the mode that may or may not wait for the receive."""
        modes = self.flags & {"buffered", "ready", "synchronous"}
        return self.sends and not modes and not self.is_partitioned

    @property
    def is_partitioned(self) -> bool:
        return any(p.name == "partitions" for p in self.parameters)

    def option(self, word: str) -> str:
        """What follows `word:` among the flags, or ""."""
        return next((f.split(":")[1] for f in self.flags if f.startswith(word + ":")), "")

    def first(self, *kind_names: str) -> Parameter | None:
        return next((p for p in self.parameters if p.kind_name in kind_names), None)

    def after(self, start: Parameter, *kind_names: str) -> Parameter | None:
        rest = self.parameters[self.parameters.index(start) + 1 :]
        return next((p for p in rest if p.kind_name in kind_names), None)


@dataclass(frozen=True)
class Chapter:
    name: str
    functions: tuple[Function, ...]  # With the large-count twins and the collectives' forms.
    written: tuple[Function, ...]  # As they stand in the table.


def _parameters(text: str) -> Iterator[Parameter]:
    condition = place = ""
    for item in filter(None, (item.strip() for item in text.split(","))):
        match = PARAMETER.fullmatch(item)
        if not match:
            raise TableError(f"cannot read the parameter '{item}'")
        word, opens, direction, name, kind, optional, length, closes = match.groups("")
        kind = kind or name
        if kind not in kinds.KINDS and not kinds.is_callback(kind):
            raise TableError(f"'{kind}' is no kind: see kinds.py")
        if word and word not in kinds.CONDITIONS:
            raise TableError(f"'{word}' is no condition: see kinds.py")
        condition = word or condition
        yield Parameter(name, kind, direction or "in", bool(optional), length, condition, place)
        if opens and kind in ("place", "root_place"):
            place = name
        if closes:
            condition = place = ""


def _function(text: str, common_flags: set[str]) -> Function:
    match = ENTRY.fullmatch(text)
    if not match:
        raise TableError("cannot read the entry")
    name, parameters, result, words, arrow, body = match.groups("")
    flags = frozenset(words.split()) | common_flags
    for flag in flags:
        if flag not in FLAGS and not flag.startswith(OPTIONS):
            raise TableError(f"'{flag}' is no flag")
    body = f"({body}, MPI_SUCCESS)" if arrow == "=>" else body or f"vb_api_{name.lower()}"
    return Function(name, tuple(_parameters(parameters)), frozenset(flags), result, body)


def expression(function: Function) -> str:
    """The C expression that implements it, in terms of the parameters' names."""
    call = function.body
    if "(" not in call:
        call += f"({', '.join(p.name for p in function.parameters)})"
    if "tool" in function.flags:
        return f"vb_mpit_is_open() ? {call} : MPI_T_ERR_NOT_INITIALIZED"
    return call


def _forms(function: Function) -> Iterator[Function]:
    if "forms" not in function.flags:
        yield function
        return
    description = expression(function)
    function = replace(function, description=description)
    yield replace(function, body=f"vb_coll_run(comm, &{description})")
    request = Parameter("request", "request", "out")
    info = Parameter("info", "info", optional=True)
    for name, more, run in (
        ("I" + function.name.lower(), (request,), "vb_coll_start"),
        (function.name + "_init", (info, request), "vb_coll_persist"),
    ):
        yield replace(
            function,
            name=name,
            parameters=function.parameters + more,
            flags=function.flags - {"hot"},
            body=f"{run}(comm, {description}, request)",
        )


def _with_twins(functions: list[Function]) -> Iterator[Function]:
    for written in functions:
        for function in _forms(written):
            yield function
            if any(p.kind.large for p in function.parameters):
                yield replace(function, is_twin=True, flags=function.flags - {"hot"})


def read_chapter(path: Path) -> Chapter:
    text = re.sub(r"#.*", "", path.read_text())
    common_flags: set[str] = set()
    functions = []
    for line in filter(None, map(str.strip, re.sub(r"\n +", " ", text).splitlines())):
        if line.startswith("all:"):
            common_flags = set(line.split()[1:])
            continue
        try:
            functions.append(_function(line, common_flags))
        except TableError as error:
            raise TableError(f"{path}: {line.split('(')[0]}: {error}") from None
    return Chapter(path.stem, tuple(_with_twins(functions)), tuple(functions))


def read(folder: Path) -> list[Chapter]:
    return [read_chapter(path) for path in sorted(folder.glob("*.txt"))]


def functions(chapters: list[Chapter]) -> list[Function]:
    return [function for chapter in chapters for function in chapter.functions]
