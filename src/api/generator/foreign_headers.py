"""Writes a foreign ABI's headers: its mpi.h, its constants, and the lists of its other symbols."""

import re
from collections.abc import Iterator

import abis
import ctext
import kinds
import lists
from abis import Abi
from constants import Constant
from table import Function

HANDLES = {kind.c: kind.handle.name for kind in kinds.HANDLES.values() if kind.handle}
BIT_SETS = ("amode", "assert")
BY_HAND = ("darg", "errorcode", "keyval")  # Only part of their values are constants.
MARKERS = [Constant(name, "MPI_Datatype", 0) for name in ("MPI_LB", "MPI_UB")]


def _in_c(abi: Abi, name: str) -> str:
    return f"(intptr_t){abi.variables[name]}" if name in abi.variables else str(abi.values[name])


def _variables(abi: Abi) -> list[str]:
    visible = '__attribute__((visibility("default")))'
    return [f"extern {visible} char {variable}[];" for variable in abi.variables.values()]


def header(abi: Abi, template: str, functions: list[Function]) -> str:
    """mpi.h for this ABI. The Fortran library and the tests are compiled with it."""

    def definition(match: re.Match[str]) -> str:
        name, cast = match.groups("")
        return f"#define {name} ({cast}({_in_c(abi, name)}))" if name in abi.values else match[0]

    text = re.sub(r"^#define (\w+) (?:\((\([\w *]+\)))?.*", definition, template, flags=re.M)
    text = re.sub(r"(\w+) = (\d+)", lambda m: f"{m[1]} = {abi.values.get(m[1], m[2])}", text)
    for pattern, replacement in abi.header_edits:
        text = re.sub(pattern, replacement, text)
    extras = [
        "#define VERBATIM_FOREIGN_ABI 1",
        f"#define VERBATIM_{abi.name.upper()}_ABI 1",
        *(f"#define {c.name} ((MPI_Datatype){_in_c(abi, c.name)})" for c in MARKERS),
        *_variables(abi),
    ]
    return lists.header(text.replace(lists.MARK, "\n".join([*extras, "", lists.MARK])), functions)


def renames(functions: list[Function]) -> str:
    """Read before any other header, so that the standard's entry points make way for another's."""
    lines = [f"#define P{f.c_name} vb_standard_{f.c_name}" for f in functions]
    return ctext.file(
        [
            "#pragma once",
            "",
            "#define VB_ENTRY",
            "#define VB_PROFILED(name) extern int vb_unused",
            "",
            *lines,
        ]
    )


def _switch(head: str, pairs: list[tuple[str, str]], otherwise: str) -> list[str]:
    cases = [f"case {old}: return {new};" for old, new in pairs]
    return ctext.block(
        f"static inline {head}", ["switch (value) {", *cases, f"default: return {otherwise};", "}"]
    )


def _bits(head: str, pairs: list[tuple[str, str]]) -> list[str]:
    known = " | ".join(old for old, _ in pairs)
    moves = [f"result |= value & {old} ? {new} : 0;" for old, new in pairs]
    return ctext.block(
        f"static inline {head}", [f"int result = value & ~({known});", *moves, "return result;"]
    )


def _family(name: str, members: dict[str, int]) -> Iterator[str]:
    """Where several members have one foreign value, that stands for the first."""
    suffix = name + "_constant" * (name in BY_HAND)
    firsts = {value: member for member, value in reversed(members.items())}.values()
    for way, pairs in (
        ("from", [(f"VB_FOREIGN_{member}", member) for member in firsts]),
        ("to", [(member, f"VB_FOREIGN_{member}") for member in members]),
    ):
        head = f"int vb_{way}_foreign_{suffix}(int value)"
        yield from _bits(head, pairs) if name in BIT_SETS else _switch(head, pairs, "value")


def _handles(abi: Abi, standard: list[Constant]) -> list[Constant]:
    return [c for c in [*standard, *MARKERS] if c.c_type in HANDLES and c.name in abi.values]


def values(abi: Abi, standard: list[Constant]) -> str:
    both = {c.name: c.value for c in standard} | abi.values
    texts = {name: _in_c(abi, name) if name in abi.values else both[name] for name in both}
    lines = ["#pragma once", "", "#include <mpi.h>", "", *_variables(abi)]
    lines += [f'#define VB_FOREIGN_TITLE "{abi.title}"']
    lines += [f"#define VB_FOREIGN_{name} ({text})" for name, text in texts.items()]
    handles = _handles(abi, standard)
    for c_type, kind in HANDLES.items():
        members = " ".join(f"X({c.name})" for c in handles if c.c_type == c_type)
        lines.append(f"#define VB_EACH_PREDEFINED_{kind.upper()}(X) {members}")
    variables = [
        f"X({HANDLES[c.c_type].upper()}, {c.name}, {abi.variables[c.name]}, {abi.values[c.name]})"
        for c in handles
        if c.name in abi.variables
    ]
    lines += [f"#define VB_EACH_FOREIGN_VARIABLE(X) {' '.join(variables)}", ""]
    for name, family in ((name, kind.family) for name, kind in kinds.KINDS.items() if kind.family):
        members_of = {c.name: both[c.name] for c in standard if re.fullmatch(family, c.name)}
        lines += _family(name, members_of)
    return ctext.file(lines)


def _gfortran_hash(text: str) -> int:
    value = 0
    for byte in text.encode():
        value = (value * 65599 + byte) % (1 << 32)
    return value % 100_000_000


def modules(abi: Abi, standard: list[Constant]) -> str:
    """What programs that use its Fortran modules take from its library."""
    by_value = {(c.c_type, c.value): c.name for c in _handles(abi, standard)}
    names = {c.name: by_value[c.c_type, c.value] for c in standard if c.c_type in HANDLES}
    names |= {c.name: c.name for c in MARKERS}
    lines = [f"F08_HANDLE({name.lower()}, {abi.values[same]});" for name, same in names.items()]
    for module in abi.type_modules:
        for c_type in (*HANDLES, "MPI_Status"):
            name = c_type.capitalize()
            size = "sizeof(MPI_Fint)" if c_type in HANDLES else "sizeof(MPI_Status)"
            code = _gfortran_hash(f"{module}_{name}")
            lines.append(f"VB_DERIVED_TYPE({module}, {name}, {size}, {code});")
    return ctext.file(lines)


def cxx_objects(abi: Abi) -> str:
    lines = []
    for class_name, *objects in abis.rows(abis.API / abi.name / "cxx.txt"):
        lines.append(f'CXX_CLASS({class_name}, "_ZTVN3MPI{len(class_name)}{class_name}E");')
        for name, _, handle in (item.partition("=") for item in objects):
            symbol = f"_ZN3MPI{len(name)}{name}E"
            lines.append(f'CXX_OBJECT({class_name}, {name}, "{symbol}", MPI_{handle or name})')
    return ctext.file(lines)
