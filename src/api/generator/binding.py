"""What the foreign ABIs and Fortran share: each converts, calls down and converts back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from table import Function, Parameter

LENGTHS = {
    "peers": "vb_length_peers(comm_)",
    "inward": "vb_length_neighbors(comm_, true)",
    "outward": "vb_length_neighbors(comm_, false)",
}


@dataclass
class Conversion:
    """Of one parameter. A converted value has the parameter's name and an underscore."""

    argument: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    late: bool = False  # It needs other converted values.


def length(p: Parameter, given: str) -> str:
    """How many elements of an array count. `given` is the length, if a parameter has it."""
    value = LENGTHS.get(p.length, given)
    if p.place:
        return f"{p.place}_ == MPI_IN_PLACE ? 0 : {value}"
    if p.condition == "root":
        return f"vb_own_rank(comm_) == root_ ? {value} : 0"
    return value


def follow_up(function: Function, rules: dict[str, str]) -> list[str]:
    """What follows a successful call, by the pattern of a parameter. In a rule's statement, {KIND}
    is the name of the parameter of that kind."""
    names = {p.kind_name: p.name for p in function.parameters}
    return [
        line
        for p in function.parameters
        for pattern, statement in rules.items()
        if re.fullmatch(pattern, f"{p.direction} {p.name}: {p.kind_name}")
        for line in ("if (!code)", f"    {statement.format(**names)};")
    ]


def statements(conversions: list[Conversion], call: Callable[[str], list[str]]) -> list[str]:
    """`call` is given the arguments."""
    before = [line for c in sorted(conversions, key=lambda c: c.late) for line in c.before]
    after = [line for c in conversions for line in c.after]
    arena = ["VB_ARENA(arena);"] * any("&arena" in line for line in before)
    return [*arena, *before, *call(", ".join(c.argument for c in conversions)), *after]
