"""Describes the foreign ABIs: those of other MPI libraries, which foreign.py writes."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

API = Path(__file__).resolve().parent.parent

# Patterns with their replacements.
Edits = tuple[tuple[str, str], ...]


def rows(path: Path) -> list[list[str]]:
    """The words of each line, where indented lines continue the one before."""
    text = re.sub(r"\n +", " ", re.sub(r"#.*", "", path.read_text()))
    return [line.split() for line in text.splitlines() if line]


def other_names(name: str, aliases: Edits) -> list[str]:
    """Each pattern also applies to what those before it gave."""
    names = [name]
    for old, new in aliases:
        names += [re.sub(old, new, known) for known in names if re.search(old, known)]
    return names[1:]


@dataclass(frozen=True)
class Abi:
    # The folder src/api/NAME has the layout of its handles and statuses, and its lists.
    name: str
    title: str
    # Turn the standard's mpi.h into its own.
    header_edits: Edits
    # Its other names for functions in C, and for procedures in Fortran.
    c_aliases: Edits
    fortran_aliases: Edits
    # Whether its Fortran modules pass buffers by descriptor.
    has_descriptors: bool
    # Without them, only the PMPI_ names of the large-count twins exist, for the Fortran library.
    # Programs that find a twin take MPI_Get_version to give 4 or more.
    has_large_counts: bool
    # The Fortran modules that define the derived types of handles and statuses.
    type_modules: tuple[str, ...]

    @cached_property
    def values(self) -> dict[str, int]:
        """Of its constants, where they differ from the standard ABI's. A handle's is Fortran's."""
        found = {row[0]: int(row[1], 0) for row in rows(API / self.name / "values.txt")}
        return {name: value - (value >= 1 << 31) * (1 << 32) for name, value in found.items()}

    @cached_property
    def variables(self) -> dict[str, str]:
        """Those whose addresses are its predefined handles in C."""
        return {row[0]: row[2] for row in rows(API / self.name / "values.txt") if row[2:]}

    @cached_property
    def unserved(self) -> dict[str, int | None]:
        """Its extensions that only raise an error, with their numbers of arguments in Fortran."""
        found = rows(API / self.name / "unserved.txt")
        return {row[0]: int(row[1]) if row[1:] else None for row in found}


_STATUS = r"(typedef struct \{)[^}]*(\} MPI_Status;)"
_PUBLIC = "int MPI_SOURCE, MPI_TAG, MPI_ERROR;"
_DUP_FN = r"(#define MPI(\w*)_DUP_FN \(\((\w+) \*\))1"

# What MPI removed in favour of a new name.
_REMOVED = (
    ("^MPI_Get_address$", "MPI_Address"),
    ("^MPI_Comm_(create|get|set)_errhandler$", r"MPI_Errhandler_\1"),
    ("^MPI_Type_create_(hindexed|hvector|struct)$", r"MPI_Type_\1"),
)

# Open MPI 4 has persistent collectives as an extension.
_COLLECTIVE = "(?i)^(mpi)(_(neighbor_)?(all|barrier|bcast|exscan|gather|reduce|sca)[a-z_]*_init"

MPICH = Abi(
    name="mpich",
    title="MPICH",
    header_edits=(
        (r"typedef struct MPI_ABI_(?!File)\w+ \*", "typedef int "),
        (_STATUS, rf"\1 int MPI_internal[2]; {_PUBLIC} \2"),
        (_DUP_FN, r"\3 MPIR_Dup_fn;\n\1MPIR_Dup_fn"),
    ),
    c_aliases=(*_REMOVED, ("^MPI_Remove_error", "MPIX_Delete_error")),
    fortran_aliases=(
        (r"^(mpix?)_(?=.*_f08(ts)?_$)", r"p\1r_"),
        (r"_c_(f08(?:ts)?_)$", r"_\1large_"),
    ),
    has_descriptors=True,
    has_large_counts=True,
    type_modules=("mpi_constants", "mpi_f08_types"),
)

OPENMPI = Abi(
    name="openmpi",
    title="Open MPI",
    header_edits=(
        (_STATUS, rf"\1 {_PUBLIC} int MPI_internal[3]; \2"),
        (_DUP_FN, r"\3 OMPI_C_MPI\2_DUP_FN;\n\1OMPI_C_MPI\2_DUP_FN"),
    ),
    c_aliases=(*_REMOVED, (_COLLECTIVE + ")$", r"MPIX\2")),
    fortran_aliases=((_COLLECTIVE + "(_f08)?_)$", r"mpix\2"),),
    has_descriptors=False,
    has_large_counts=False,
    type_modules=("mpi_types", "mpi_f08_types"),
)

FOREIGN = [MPICH, OPENMPI]
