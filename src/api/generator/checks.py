"""Writes the statements that check and convert the arguments of one entry point.

A converted argument lives in a variable that has the parameter's name and an underscore.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import kinds
from ctext import declare
from table import Function, Parameter, TableError, expression

COMMS = ("comm", "intracomm", "neighborhood")
COUNTS = ("count", "large_count")

# The object that hears of errors comes first, and the rest after whatever their checks need.
ORDER = [
    ("handler",),
    (*COMMS, "win", "file", "session"),
    ("root",),
    (*COUNTS, "items", "natural"),
    ("datatype", "type"),
]


def _rank_in_order(parameter: Parameter) -> tuple[int, bool]:
    if parameter.direction == "out" or parameter.kind_name in kinds.BUFFERS:
        return len(ORDER) + 1, False
    ranks = (i for i, names in enumerate(ORDER) if parameter.kind_name in names)
    return next(ranks, len(ORDER)), parameter.is_array


def in_order(function: Function) -> list[Parameter]:
    return sorted(function.parameters, key=_rank_in_order)


def stays_handle(parameter: Parameter) -> bool:
    """Whether the implementation sees handles, not objects."""
    handle = parameter.kind.handle
    assert handle
    if parameter.is_array:
        return handle.stays_handle or parameter.direction != "in"
    if parameter.direction == "out":
        return handle.name == "message"
    return handle.stays_handle and parameter.direction != "in"


def is_widened(function: Function, parameter: Parameter) -> bool:
    """Whether it points to ints where the implementation wants 64 bits."""
    narrow = parameter.kind.c == "int" and bool(parameter.kind.large) and not function.is_twin
    return narrow and (parameter.is_array or parameter.by_address)


def is_converted(function: Function, parameter: Parameter) -> bool:
    if function.is_raw:
        return False
    if parameter.kind.handle:
        return not stays_handle(parameter)
    return is_widened(function, parameter)


def converted(function: Function, parameter: Parameter) -> str:
    return parameter.name + "_" * is_converted(function, parameter)


def fill(function: Function, template: str, value: str = "", name: str = "") -> str:
    """Puts this function's variables in a C fragment from kinds.py."""
    datatypes = [p for p in function.parameters if p.kind_name == "datatype"]
    others = {
        "comm": function.first(*COMMS),
        "win": function.first("win"),
        "root": function.first("root"),
        "datatype": datatypes[-1] if datatypes else None,
    }
    names = {word: converted(function, p) for word, p in others.items() if p}
    counts = [converted(function, p) for p in function.parameters if p.kind_name == "count"]
    names["count"] = counts[-1] if counts else "1"
    return template.format(v=value, name=f'"{name}"', op_handle="op", **names)


def length(function: Function, parameter: Parameter) -> str:
    return fill(function, kinds.LENGTHS.get(parameter.length, parameter.length))


def body(function: Function) -> str:
    """The implementation's expression, on the converted arguments."""
    return on_converted(function, expression(function))


def on_converted(function: Function, text: str) -> str:
    passed = {
        p.name: ("&" if p.by_address else "") + p.name + "_"
        for p in function.parameters
        if is_converted(function, p)
    }
    passed["is_large"] = str(function.is_twin).lower()
    text = re.sub(r"(?<![.>\w])\w+", lambda word: passed.get(word[0], word[0]), text)
    return text.replace("*&", "")


def variables(function: Function) -> Iterator[str]:
    for p in function.parameters:
        if is_converted(function, p):
            unused = "" if re.search(rf"\b{p.name}_\b", body(function)) else "VB_UNUSED "
            variable = declare(p.kind.inner, "*" * p.is_array + p.name + "_")
            yield f"{unused}{variable} = {'NULL' if p.is_array or p.kind.handle else 0};"


def results(function: Function) -> Iterator[str]:
    """Hands the implementation's results to the caller."""
    for p in function.parameters:
        if not (p.by_address and is_converted(function, p)):
            continue
        handle, value = p.kind.handle, p.name + "_"
        if p.direction == "out" and p.kind_name in (*COMMS, "win", "file"):
            yield f"vb_api_note_origin({value}, VB_{function.c_name}, __builtin_return_address(0));"
        if not handle:
            yield f"*{p.name} = vb_narrow({value});"
        elif handle.stays_handle:
            yield f"*{p.name} = {value} ? ({p.kind.c}){value} : {handle.null};"
        else:
            yield f"*{p.name} = {value} ? {handle.to_handle.format(v=value)} : {handle.null};"


def _count_of(function: Function, datatype: Parameter) -> Parameter | None:
    before = function.parameters[: function.parameters.index(datatype)]
    return next((p for p in reversed(before) if p.kind_name in COUNTS), None)


def _is_empty(function: Function, count: Parameter) -> str:
    """True of a call that moves no data. Its datatype and its buffer may then be anything."""
    if count.is_array:
        return f"vb_are_all_zero({converted(function, count)}, {length(function, count)})"
    return f"{count.name} == 0"


def _buffer(function: Function, p: Parameter) -> Iterator[str]:
    count, datatype = function.after(p, *COUNTS), function.after(p, "datatype")
    assert datatype
    if count and p.kind_name == "buffer":
        yield f"if ({p.name} == MPI_IN_PLACE && {_is_empty(function, count)})"
        yield f"    {p.name} = NULL;"
    in_place = {
        "buffer": "false",
        "place": "!{comm}->is_inter",
        "root_place": "!{comm}->is_inter && {comm}->rank == {root}",
    }[p.kind_name]
    way = "VB_OUTGOING" if p.direction == "in" else "VB_INCOMING"
    start = f'&call, "{p.name}", {p.name}, {fill(function, in_place)}, {way}'
    types = converted(function, datatype)
    if count and count.is_array:
        both = f"NULL, {types}" if datatype.is_array else f"{types}, NULL"
        blocks = f"{length(function, count)}, {converted(function, count)}"
        yield f"vb_check_blocks({start}, {blocks}, {both});"
    else:
        yield f"vb_check_buffer({start}, {count.name if count else 1}, {types});"


def _array(function: Function, p: Parameter) -> Iterator[str]:
    if p.length == "*" or (p.optional and not p.kind.handle):
        return
    start = f'&call, "{p.name}", {p.name}, {length(function, p)}'
    handle = p.kind.handle
    if handle and handle.name == "request":
        yield f"vb_check_requests({start}, {str(p.optional).lower()});"
    elif p.kind_name == "datatype" and (counts := _count_of(function, p)):
        yield f"{p.name}_ = vb_check_datatypes({start}, {converted(function, counts)});"
    elif handle and p.direction == "in":
        yield f"{p.name}_ = vb_check_{p.kind_name}s({start});"
    elif is_widened(function, p):
        yield f"{p.name}_ = vb_widen({start});"
    else:
        yield f"vb_check_array({start});"
    if p.kind.large and p.kind.expected:
        values = f"{converted(function, p)}, {length(function, p)}"
        yield f'vb_check_none_negative(&call, "{p.name}", {values}, {p.kind.error});'


def _handle(function: Function, p: Parameter) -> Iterator[str]:
    assert p.kind.handle
    value = "*" * p.by_address + p.name
    check = fill(function, p.kind.check, value, p.name)
    if p.kind_name == "datatype" and (count := _count_of(function, p)):
        check = f"{_is_empty(function, count)} ? vb_unused_datatype({value}) : {check}"
    statement = f"{check};" if stays_handle(p) else f"{p.name}_ = {check};"
    guards = [f'vb_check_pointer(&call, "{p.name}", {p.name})'] * p.by_address
    guards += [f"{value} != {p.kind.handle.null}"] * p.optional
    yield from [f"if ({' && '.join(guards)})", f"    {statement}"] if guards else [statement]


def must_point(p: Parameter) -> bool:
    if p.kind.handle:
        return p.by_address
    if p.optional or p.kind_name in kinds.BUFFERS or p.kind_name in kinds.UNCHECKED:
        return False
    return p.direction != "in" or p.kind_name in kinds.POINTERS or kinds.is_callback(p.kind_name)


def _statements(function: Function, p: Parameter) -> Iterator[str]:
    pointer_check = f'vb_check_pointer(&call, "{p.name}", {p.name})'
    if p.kind_name in kinds.BUFFERS:
        yield from _buffer(function, p)
    elif p.is_array:
        yield from _array(function, p)
    elif p.kind.handle and p.direction != "out":
        yield from _handle(function, p)
    elif p.direction == "inout" and is_widened(function, p):
        yield from (f"if ({pointer_check})", f"    {p.name}_ = *{p.name};")
    elif must_point(p):
        yield f"{pointer_check};"
    elif p.direction == "in" and p.kind.expected:
        valid = fill(function, p.kind.valid, p.name)
        complaint = f'{p.kind.error}, "{p.name}", {p.name}, "{p.kind.expected}"'
        yield f"vb_check_that(&call, {valid}, {complaint});"
    elif p.direction == "in" and p.kind.check:
        yield fill(function, p.kind.check, p.name, p.name) + ";"


def _guard(function: Function, p: Parameter) -> str:
    """When the parameter is checked. What follows a pointer waits for the earlier checks."""
    guards = [fill(function, kinds.CONDITIONS[p.condition])] if p.condition else []
    guards += [f"{p.place} != MPI_IN_PLACE"] * bool(p.place)
    if guards or "->" in "".join(_statements(function, p)):
        guards.insert(0, "!call.error")
    return " && ".join(guards)


def full(function: Function) -> Iterator[str]:
    for p in in_order(function):
        statements, guard = list(_statements(function, p)), _guard(function, p)
        if guard and statements:
            yield from (f"if ({guard}) {{", *(f"    {line}" for line in statements), "}")
        else:
            yield from statements


def quick(function: Function) -> Iterator[str]:
    """Conditions, with assignments, that hold in the usual good call. Others get `full`."""
    for p in in_order(function):
        if p.is_array or is_widened(function, p):
            raise TableError(f"{function.name} cannot be hot, because of {p.name}")
        if must_point(p):
            yield p.name
        if p.kind.handle and p.direction != "out":
            if not p.kind.quick:
                raise TableError(f"{function.name} cannot be hot, because of {p.name}")
            found = fill(function, p.kind.quick, "*" * p.by_address + p.name)
            yield found if stays_handle(p) else f"({p.name}_ = {found})"
        elif p.kind.valid and (p.direction == "in" or p.kind.is_pointer):
            yield fill(function, p.kind.valid, p.name)
