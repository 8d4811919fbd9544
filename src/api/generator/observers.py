"""Writes what an entry point tells its observers: see core/call.h and checker/details.h."""

from collections.abc import Iterator

import checks
import kinds
from table import Function, Parameter

# Parameters that go to the field of their name in `struct vb_details`.
NAMED = {
    *("target_disp", "target_count", "target_datatype", "op", "group", "assert", "lock_type"),
    *("base", "size", "disp_unit", "baseptr"),
    *("partitions", "partition", "partition_low", "partition_high"),
    *("length", "array_of_partitions"),
}


def has_envelope(function: Function) -> bool:
    """Whether its status tells of a message that it has found or received."""
    return bool(function.first("status") and function.first("source", "message"))


def _buffer(function: Function, p: Parameter) -> str:
    count, datatype = function.after(p, *checks.COUNTS), function.after(p, "datatype")
    assert datatype
    copies = count.name if count else "1"
    if p.condition:
        copies = f"{checks.fill(function, kinds.CONDITIONS[p.condition])} ? {copies} : 0"
    is_written = str(p.direction != "in").lower()
    return f'{{"{p.name}", {p.name}, {copies}, {datatype.name}_, {is_written}}}'


def _objects(function: Function, direction: str) -> str:
    """The places of its handles with that direction. Requests and messages are followed apart."""
    return ", ".join(
        f"{{VB_KIND_{(p.kind.handle.name if p.kind.handle else p.kind_name).upper()}, {p.name}}}"
        for p in function.parameters
        if p.direction == direction and p.by_address
        if p.kind_name == "keyval" or (p.kind.handle and not p.kind.handle.stays_handle)
    )


def _details(function: Function) -> Iterator[str]:
    yield ".return_address = __builtin_return_address(0), .callers_frame = __builtin_dwarf_cfa()"
    buffers = [p for p in function.parameters if p.kind_name in kinds.BUFFERS]
    if function.description:
        yield f".collective = &{checks.on_converted(function, function.description)}"
    elif buffers:
        yield f".buffers = {{{', '.join(_buffer(function, p) for p in buffers)}}}"
    if made := _objects(function, "out"):
        yield f".made = {{{made}}}"
    if changed := _objects(function, "inout"):
        yield f".changed = {changed}"
    for p in function.parameters:
        if p.name in NAMED and not p.by_address:
            yield f".{p.name} = {checks.converted(function, p)}"


def _handles(function: Function) -> Iterator[str]:
    for p in function.parameters:
        if p.kind_name == "request" and p.direction == "out":
            yield f".created = {p.name}"
        elif p.kind_name == "request" and (p.is_array or p.by_address):
            yield f".requests = {p.name}, .request_count = {p.length or 1}"
        elif p.kind_name == "request":
            yield f".request = {p.name}"
        elif p.kind_name == "message" and p.by_address:
            yield f".message = {p.name}"
        elif p.kind_name == "status" and has_envelope(function):
            yield f".status = ({p.name} = {p.name} ?: &ignored)"
        elif p.name == "flag" and function.polls:
            yield ".flag = flag"
    yield f".details = &(struct vb_details){{{', '.join(_details(function))}}}"


def handles(function: Function) -> str:
    """An expression that is evaluated only while there is an observer."""
    return f"&(struct vb_handles){{{', '.join(_handles(function))}}}"
