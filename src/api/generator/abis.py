"""Describes the foreign ABIs: those of other MPI libraries, which foreign.py writes."""

from dataclasses import dataclass

import binding


@dataclass(frozen=True)
class Abi:
    # As in vb_from_NAME_handle. The folder src/api/NAME has the conversions that the entry points
    # call, and in values.txt the constants that differ from the standard ABI's.
    name: str
    handle_type: str  # A handle's C type,
    other_handle_types: dict[str, str]  # but for these kinds.
    # Datatypes that the standard has removed.
    extra_datatypes: tuple[str, ...]
    # Turn the standard's mpi.h into its own: patterns with their replacements, and further lines.
    header_edits: tuple[tuple[str, str], ...]
    header_additions: tuple[str, ...]
    # Whole entry points, in place of those with this implementation. {} is the arguments.
    replacements: dict[str, str]
    # What its entry points do after the call, as in binding.FORTRAN_CALLBACKS.
    follow_ups: dict[str, str]
    # Its other names for the procedures of mpi_f08: patterns with their replacements.
    f08_aliases: tuple[tuple[str, str], ...]


MPICH = Abi(
    name="mpich",
    handle_type="int",
    other_handle_types={"file": "intptr_t"},
    extra_datatypes=("MPI_LB", "MPI_UB"),
    header_edits=(
        (r"typedef struct MPI_ABI_(?!File)\w+ \*", "typedef int "),
        (
            r"typedef struct \{[^}]*\} MPI_Status;",
            "typedef struct {\n    int MPI_internal[2];\n    int MPI_SOURCE;\n    int MPI_TAG;\n"
            "    int MPI_ERROR;\n} MPI_Status;",
        ),
        (r"(_DUP_FN \(\(\w+ \*\))1", r"\1MPIR_Dup_fn"),
    ),
    header_additions=("MPI_Comm_copy_attr_function MPIR_Dup_fn;",),
    replacements={
        "vb_status_convert": "vb_mpich_status_copy({})",
        "vb_handle_to_int": "(int){}",
        "vb_handle_from_int": "(int){}",
    },
    follow_ups={
        **binding.FORTRAN_CALLBACKS,
        r"in \w+: (\w+_copy_attr|Copy)_function": "vb_mpich_adapt_keyval({keyval}_)",
        r"out \w+: \w*attribute": "vb_mpich_translate_attribute({keyval}_, attribute_val, flag)",
        "out array_of_integers: int": "vb_mpich_translate_contents(datatype_, array_of_integers)",
        "out buffer_addr: pointer": "vb_mpich_translate_detached(buffer_addr)",
        # The standard's way to say that this is not its ABI.
        "out abi_major: int": "*abi_major = *abi_minor = -1",
    },
    f08_aliases=((r"^mpi_", "pmpir_"), (r"_c_(f08(?:ts)?_)$", r"_\1large_")),
)

FOREIGN = [MPICH]
