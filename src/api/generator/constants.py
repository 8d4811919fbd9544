"""Reads the constants of the standard ABI from mpi.h.in."""

import re
from dataclasses import dataclass

DEFINITION = re.compile(r"^#define (MPIX?_\w+) \(*(?:(MPI_\w+)\))?\(?(-?\w+)\)*$", re.MULTILINE)
ENUMERATOR = re.compile(r"^    (MPI_\w+) = (\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Constant:
    name: str
    c_type: str  # "" for a plain int.
    value: int


def standard(template: str) -> list[Constant]:
    """Integers and handles; not pointers."""
    found: dict[str, Constant] = {}
    for name, c_type, text in DEFINITION.findall(template):
        alias = found.get(text)
        found[name] = Constant(
            name, alias.c_type if alias else c_type, alias.value if alias else int(text, 0)
        )
    enumerators = [Constant(name, "", int(text)) for name, text in ENUMERATOR.findall(template)]
    return [*found.values(), *enumerators]
