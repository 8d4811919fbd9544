"""Writes a foreign ABI: its entry points, which call the standard ABI's, and its header."""

import re
from collections.abc import Iterator

import binding
import ctext
import kinds
import lists
from abis import Abi
from binding import Conversion
from constants import Constant
from headers import Headers
from table import Function, Parameter

HANDLES = {kind.handle.name: kind for kind in kinds.HANDLES.values() if kind.handle}
BIT_SETS = ("amode", "assert")
BY_HAND = ("errorcode", "keyval")  # Only part of their values are constants.


def _constants(template: str, values: dict[str, int]) -> str:
    def definition(match: re.Match[str]) -> str:
        name, cast = match.groups("")
        return f"#define {name} ({cast}({values[name]}))" if name in values else match[0]

    text = re.sub(r"^#define (\w+) (?:\((\([\w *]+\)))?.*", definition, template, flags=re.M)
    return re.sub(
        r"(\w+) = \d+", lambda m: f"{m[1]} = {values[m[1]]}" if m[1] in values else m[0], text
    )


def header(abi: Abi, template: str, values: dict[str, int], functions: list[Function]) -> str:
    """mpi.h for this ABI. The Fortran library and the tests are compiled with it."""
    text = _constants(template, values)
    for pattern, replacement in abi.header_edits:
        text = re.sub(pattern, replacement, text)
    extras = [
        f"#define VERBATIM_{abi.name.upper()}_ABI 1",
        *(f"#define {name} ((MPI_Datatype){values[name]})" for name in abi.extra_datatypes),
        *abi.header_additions,
    ]
    return lists.header(text.replace(lists.MARK, "\n".join([*extras, "", lists.MARK])), functions)


def renames(functions: list[Function]) -> str:
    """Read before any other header, so that the standard's entry points make way for this ABI's."""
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


def _family(abi: Abi, name: str, members: list[str]) -> Iterator[str]:
    suffix = name + "_constant" * (name in BY_HAND)
    for way, pairs in (
        ("from", [(f"VB_{abi.name.upper()}_{member}", member) for member in members]),
        ("to", [(member, f"VB_{abi.name.upper()}_{member}") for member in members]),
    ):
        head = f"int vb_{way}_{abi.name}_{suffix}(int value)"
        yield from _bits(head, pairs) if name in BIT_SETS else _switch(head, pairs, "value")


def translations(abi: Abi, standard: list[Constant], values: dict[str, int]) -> str:
    both = {c.name: c.value for c in standard} | values
    lines = ["#pragma once", "", "#include <mpi.h>", ""]
    lines += [f"#define VB_{abi.name.upper()}_{name} ({value})" for name, value in both.items()]
    for name, kind in HANDLES.items():
        members = [c.name for c in standard if c.c_type == kind.c and c.name in values]
        lines.append(
            f"#define VB_EACH_PREDEFINED_{name.upper()}(X) " + " ".join(f"X({m})" for m in members)
        )
    lines.append("")
    for name, kind in kinds.KINDS.items():
        if kind.family:
            members = [c.name for c in standard if re.fullmatch(kind.family, c.name)]
            lines += _family(abi, name, members)
    return ctext.file(lines)


def f08_handles(abi: Abi, standard: list[Constant]) -> str:
    """Programs that use its mpi_f08 take the predefined handles from its library."""
    types = {kind.c for kind in HANDLES.values()}
    names = [c.name for c in standard if c.c_type in types and c.name != "MPI_FILE_NULL"]
    lines = [f"VB_F08_HANDLE({name.lower()}, {name});" for name in [*names, *abi.extra_datatypes]]
    return ctext.file([*lines, "VB_F08_HANDLE(mpi_file_null, 0);"])


def _their_type(abi: Abi, function: Function, p: Parameter) -> str:
    if p.kind.handle:
        return abi.other_handle_types.get(p.kind.handle.name, abi.handle_type)
    if p.kind_name in ("status", "f08_status"):
        return f"struct vb_{abi.name}_status *"
    return ctext.value_type(p, function.is_twin)


def _length(function: Function, p: Parameter) -> str:
    by_address = any(q.name == p.length and q.by_address for q in function.parameters)
    given = f"{p.length} ? *{p.length} : 0" if by_address else p.length
    return f"int64_t {p.name}_length = {binding.length(p, given)};"


def _handle(abi: Abi, function: Function, p: Parameter) -> Conversion:
    assert p.kind.handle
    name, kind, null = p.name, f"VB_KIND_{p.kind.handle.name.upper()}", p.kind.handle.null
    if p.is_array:
        both = f"{name}, {name}_length"
        take = f"vb_from_{abi.name}_handles(&arena, {both}, {kind})"
        if p.direction == "out":
            take = f"vb_{abi.name}_blank_handles(&arena, {both})"
        after = {
            "out": [f"vb_to_{abi.name}_handles({both}, {name}_, {kind});"],
            "inout": [f"vb_{abi.name}_requests_end({both}, {name}_);"],
        }.get(p.direction, [])
        before = [_length(function, p), f"void *{name}_ = {take};"]
        return Conversion(f"{name}_", before, after, late=True)
    if p.direction == "in":
        value = f"vb_from_{abi.name}_handle(({abi.handle_type}){name}, {kind})"
        return Conversion(f"{name}_", [f"{p.kind.c} {name}_ = {value};"])
    if p.direction == "out":
        start = "NULL"
        end = [f"if ({name}_)", f"    *{name} = vb_to_{abi.name}_handle({name}_, {kind});"]
    else:  # No call changes a handle but to the null one.
        start = f"{name} ? vb_from_{abi.name}_handle(({abi.handle_type})*{name}, {kind}) : NULL"
        end = [f"if ({name}_ == {null})", f"    *{name} = VB_{abi.name.upper()}_{null};"]
        end *= p.direction == "inout"
    return Conversion(f"{name} ? &{name}_ : NULL", [f"{p.kind.c} {name}_ = {start};"], end)


def _constant(abi: Abi, function: Function, p: Parameter) -> Conversion:
    name = p.name
    into, back = f"vb_from_{abi.name}_{p.kind_name}", f"vb_to_{abi.name}_{p.kind_name}"
    if p.length == "*":
        return Conversion(name)
    if p.is_array and p.direction == "in":
        values = f"vb_from_{abi.name}_values(&arena, {name}, {name}_length, {into})"
        return Conversion(f"{name}_", [_length(function, p), f"int *{name}_ = {values};"])
    if p.is_array:
        return Conversion(
            name, [], ["if (!code)", f"    vb_to_{abi.name}_values({name}, {p.length}, {back});"]
        )
    if p.direction == "in":
        return Conversion(f"{name}_", [f"int {name}_ = {into}({name});"])
    start = f"{name} ? {into}(*{name}) : 0" if p.direction == "inout" else "0"
    end = [f"if ({name} && !code)", f"    *{name} = {back}({name}_);"]
    return Conversion(f"{name} ? &{name}_ : NULL", [f"{p.kind.c} {name}_ = {start};"], end)


def _status(abi: Abi, p: Parameter) -> Conversion:
    name = p.name
    if p.is_array:
        before = f"MPI_Status *{name}_ = vb_{abi.name}_blank_statuses(&arena, {name}, {p.length});"
        return Conversion(
            f"{name}_", [before], [f"vb_to_{abi.name}_statuses({name}, {name}_, {p.length});"]
        )
    fill = f"vb_{abi.name}_blank_status" if p.direction == "out" else f"vb_from_{abi.name}_status"
    before = f"MPI_Status {name}_storage, *{name}_ = {fill}({name}, &{name}_storage);"
    after = [f"if ({name}_)", f"    vb_to_{abi.name}_status({name}, {name}_);"] * (
        p.direction != "in"
    )
    return Conversion(f"{name}_", [before], after)


def _convert(abi: Abi, function: Function, p: Parameter) -> Conversion:
    if p.kind.handle:
        return _handle(abi, function, p)
    if p.kind.family:
        return _constant(abi, function, p)
    if p.kind_name == "status":
        return _status(abi, p)
    if p.kind_name in (*kinds.BUFFERS, "address") and not function.only_locates:
        return Conversion(f"{p.name}_", [f"void *{p.name}_ = vb_from_{abi.name}_buffer({p.name});"])
    if p.kind_name == "any_handle":
        return Conversion(
            f"vb_from_{abi.name}_any_handle({p.name}, &{p.name}_)", [f"void *{p.name}_;"]
        )
    return Conversion(p.name)


def _body(abi: Abi, function: Function, headers: Headers) -> list[str]:
    if replacement := abi.replacements.get(function.body.split("(")[0]):
        return [f"return {replacement.format(ctext.arguments(function))};"]
    own = f"vb_{abi.name}_{function.c_name.removeprefix('MPI_').lower()}"
    target = own if own in headers else f"P{function.c_name}"
    if function.result:
        return [f"return {target}({ctext.arguments(function)});"]
    conversions = [_convert(abi, function, p) for p in function.parameters]
    then = binding.follow_up(function, abi.follow_ups)
    lines = binding.statements(conversions, lambda given: [f"int code = {target}({given});", *then])
    return [*lines, f"return vb_to_{abi.name}_errorcode(code);"]


def definitions(abi: Abi, functions: list[Function], headers: Headers) -> str:
    lines = [f'#include "api/{abi.name}/special.h"', '#include "api/lengths.h"', ""]
    for function in functions:
        result = ctext.result_type(function)
        if function.result in kinds.HANDLES:
            result = _their_type(abi, function, Parameter("", function.result))
        items = [ctext.shaped(p, _their_type(abi, function, p)) for p in function.parameters]
        parameters = ", ".join(items + ["..."] * ("variadic" in function.flags)) or "void"
        head = f"VB_{abi.name.upper()}_ENTRY({result}, {function.c_name}, ({parameters}))"
        lines += ctext.block(head, _body(abi, function, headers))
    return ctext.file(lines)
