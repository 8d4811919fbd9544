"""Writes mpif.h, and fills in the template of the modules mpi and mpi_f08."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby

import ctext
import fortran
import kinds
from constants import Constant
from table import Function, Parameter

INTEGERS = {
    "int": "integer",
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
    "double": "double precision",
}
TYPES = {
    "logical": "logical",
    "boolean": "logical",
    "attribute": INTEGERS["MPI_Aint"],
    "extra_state": INTEGERS["MPI_Aint"],
    "old_attribute": "integer",
    "old_state": "integer",
    "weights": "integer",
    "string": "character(len=*)",
    "strings": "character(len=*)",
    "argvs": "character(len=*)",
}
HANDLES = sorted({kind.c for kind in kinds.HANDLES.values()})

# With 8-byte reals. C's datatypes keep the constants apart, as in a SELECT CASE.
WIDE_REALS = {
    "MPI_REAL": "MPI_DOUBLE",
    "MPI_COMPLEX": "MPI_C_DOUBLE_COMPLEX",
    "MPI_2REAL": "MPI_2DOUBLE_PRECISION",
    "MPI_REAL4": "MPI_REAL8",
    "MPI_COMPLEX8": "MPI_COMPLEX16",
}

ONLY_IN_FORTRAN = [
    Constant(name, "", value)
    for name, value in {
        "MPI_STATUS_SIZE": 8,
        "MPI_SOURCE": 1,
        "MPI_TAG": 2,
        "MPI_ERROR": 3,
        "MPI_INTEGER_KIND": 4,
        "MPI_ADDRESS_KIND": 8,
        "MPI_OFFSET_KIND": 8,
        "MPI_COUNT_KIND": 8,
    }.items()
]


def _constants(standard: list[Constant]) -> list[Constant]:
    """A string in Fortran needs no room for a terminator."""
    return ONLY_IN_FORTRAN + [
        Constant(c.name, c.c_type, c.value - c.name.startswith("MPI_MAX_"))
        for c in standard
        if not c.name.startswith(("MPI_T_", "MPI_F_"))
    ]


def _value(c: Constant, standard: list[Constant]) -> str:
    """Datatypes of REAL follow the compiler's flags. The exponent's limit is 128 for 4 bytes and
    1024 for 8. KIND() would be plainer, but programs have variables of that name."""
    if c.name not in WIDE_REALS:
        return str(c.value)
    wide = next(other.value for other in standard if other.name == WIDE_REALS[c.name])
    sample = "0.0_4" if c.name in ("MPI_REAL4", "MPI_COMPLEX8") else "0.0"
    return f"{c.value}{wide - c.value:+}*((MAXEXPONENT({sample})-128)/896)"


def include_file(template: str, standard: list[Constant]) -> str:
    """Valid in fixed and in free form."""
    lines = []
    for c in _constants(standard):
        integer = "INTEGER(KIND=8)" if c.c_type == "MPI_Offset" else "INTEGER"
        lines += [f"      {integer} {c.name}", f"      PARAMETER ({c.name}={_value(c, standard)})"]
    return template.replace("!@CONSTANTS@", "\n".join(lines))


def _type(function: Function, p: Parameter, f08: bool) -> str:
    if kinds.is_callback(p.kind_name):
        # The standard leaves MPI_Keyval_create out of mpi_f08, so programs pass it anything.
        is_checked = f08 and not function.first("old_state")
        return f"procedure(MPI_{p.kind_name})" if is_checked else "external"
    if fortran.is_choice(p) or (p.name == "buffer_addr" and not f08):
        return "type(*)"
    if p.kind.handle or p.kind_name == "status":
        return f"type({p.kind.c.removesuffix(' *')})" if f08 else "integer"
    if p.kind_name == "pointer":
        return "type(c_ptr)" if f08 else INTEGERS["MPI_Aint"]
    return TYPES.get(p.kind_name) or INTEGERS[ctext.value_type(p, function.is_twin)]


def _shape(p: Parameter, f08: bool) -> str:
    if fortran.is_choice(p):
        return "(..)"
    if p.name == "buffer_addr" and not f08:
        return "(*)"
    if p.kind_name == "status" and not f08:
        return "(MPI_STATUS_SIZE, *)" if p.is_array else "(MPI_STATUS_SIZE)"
    shapes = {"range": "(3, *)", "argvs": "(count, *)", "strings": "(*)", "weights": "(*)"}
    return shapes.get(p.kind_name, "(*)" * p.is_array)


def _attributes(function: Function, p: Parameter, f08: bool) -> str:
    """Whatever may be a sentinel such as MPI_STATUS_IGNORE has no `out` intent."""
    if fortran.is_choice(p):
        reads = p.direction == "in" and not function.only_locates
        return ", intent(in)" * reads + ", asynchronous" * (f08 or fortran.binds_to_c(function))
    if kinds.is_callback(p.kind_name) or not f08:
        return ""
    if p.direction in ("in", "ref"):
        return ", intent(in)"
    if p.optional and not p.kind.handle or p.kind_name in ("weights", "status"):
        return ""
    return f", intent({p.direction})"


def _interface(function: Function, name: str, f08: bool) -> list[str]:
    parameters = fortran.parameters(function)
    names = [p.name for p in parameters] + ["ierror"] * fortran.has_ierror(function)
    body = []
    for p in parameters:
        attributes = _attributes(function, p, f08)
        body.append(f"{_type(function, p, f08)}{attributes} :: {p.name}{_shape(p, f08)}")
        if p.name == "buffer_addr" and not f08:
            body.append(f"!GCC$ attributes no_arg_check :: {p.name}")
    if fortran.has_ierror(function):
        body.append("integer, optional, intent(out) :: ierror" if f08 else "integer :: ierror")
    if function.result:
        body.append(f"{INTEGERS[ctext.result_type(function)]} :: {name}")
    imported = sorted(set(re.findall(r"\((MPI_\w+|c_ptr)", " ".join(body))))
    body = [f"import :: {', '.join(imported)}"] * bool(imported) + body
    unit = "function" if function.result else "subroutine"
    binding = f" bind(C, name='{name.lower()}_')" * fortran.binds_to_c(function)
    return [f"{unit} {name}({', '.join(names)}){binding}", *ctext.indented(body), f"end {unit}"]


def _old_interfaces(functions: list[Function]) -> Iterator[str]:
    for function in functions:
        for prefix in ("", "P") if not fortran.is_large(function) else ():
            name = prefix + fortran.mpi_name(function)
            lines = _interface(function, name, False)
            if any(p.name == "baseptr" for p in function.parameters):
                text = "\n".join(_interface(function, name + "_cptr", False))
                text = re.sub(r"integer\(\w+\) :: baseptr", "type(c_ptr) :: baseptr", text)
                lines += text.replace("import :: ", "import :: c_ptr, ").splitlines()
                yield from (f"interface {name}", *ctext.indented(lines), "end interface")
            else:
                yield from ("interface", *ctext.indented(lines), "end interface")


def _old_names(functions: list[Function]) -> Iterator[str]:
    """A generic name would refuse an array's element where the procedure takes an array."""
    names = [
        f"{prefix}{function.c_name} => {prefix}{fortran.mpi_name(function)}"
        for function in functions
        if fortran.has_choice(function) and not fortran.is_large(function)
        for prefix in ("", "P")
    ]
    return (f"use verbatim_procedures, {name}" for name in names)


def _f08_interfaces(functions: list[Function]) -> Iterator[str]:
    for generic, group in groupby(
        sorted(functions, key=fortran.generic_name), fortran.generic_name
    ):
        specifics = list(group)
        for prefix in ("", "P"):
            yield f"interface {prefix}{generic}"
            for function in specifics:
                yield from ctext.indented(
                    _interface(function, prefix + fortran.f08_name(function), True)
                )
            yield "end interface"


def _parameter(c: Constant, value: str, f08: bool) -> str:
    if c.c_type in HANDLES and f08:
        return f"type({c.c_type}), parameter :: {c.name} = {c.c_type}({value})"
    return f"{INTEGERS.get(c.c_type, 'integer')}, parameter :: {c.name} = {value}"


def _comparisons() -> Iterator[str]:
    for handle in HANDLES:
        for word, operator in (("eq", "=="), ("ne", "/=")):
            yield f"elemental logical function {word}_{handle}(a, b)"
            yield f"    type({handle}), intent(in) :: a, b"
            yield f"    {word}_{handle} = a%MPI_VAL {operator} b%MPI_VAL"
            yield "end function"


def _handle_types() -> Iterator[str]:
    for handle in HANDLES:
        yield from (f"type, bind(C) :: {handle}", "    integer(c_int) :: MPI_VAL", "end type")
    for word, operator in (("eq", "=="), ("ne", "/=")):
        names = ", ".join(f"{word}_{handle}" for handle in HANDLES)
        yield from (
            f"interface operator({operator})",
            f"    module procedure {names}",
            "end interface",
        )
        yield f"private :: {names}"


def _fold(line: str) -> str:
    return " &\n        ".join(
        textwrap.wrap(line, 90, drop_whitespace=False, break_on_hyphens=False)
    )


def modules(template: str, standard: list[Constant], everything: list[Function]) -> str:
    functions, constants = fortran.functions(everything), _constants(standard)
    handles = {c: _value(c, standard) for c in constants if c.c_type in HANDLES}
    parts = {
        "INTEGERS": [_parameter(c, str(c.value), False) for c in constants if c not in handles],
        "HANDLE_TYPES": list(_handle_types()),
        "COMPARISONS": list(_comparisons()),
        "OLD_HANDLES": [_parameter(c, value, False) for c, value in handles.items()],
        "OLD_NAMES": list(_old_names(functions)),
        "OLD_INTERFACES": list(_old_interfaces(functions)),
        "F08_HANDLES": [_parameter(c, value, True) for c, value in handles.items()],
        "F08_INTERFACES": list(_f08_interfaces(functions)),
    }
    return re.sub(
        r" *!@(\w+)@", lambda m: "\n".join(map(_fold, ctext.indented(parts[m[1]]))), template
    )
