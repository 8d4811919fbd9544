"""Writes what a Fortran entry point does about buffers that are array sections with gaps."""

import binding
import fortran
from table import Function, Parameter

LENGTHS = binding.LENGTHS | {"members": "vb_length_members(comm_)"}

CONDITIONS = {
    "root": "vb_plays_root(comm_, root_)",
    "leaf": "vb_plays_leaf(comm_, root_)",
    "party": "root_ != MPI_PROC_NULL",
    "operand": "op_ != MPI_NO_OP",
    "inward": f"{LENGTHS['inward']} > 0",
    "outward": f"{LENGTHS['outward']} > 0",
}


def _conditions(function: Function, p: Parameter) -> list[str]:
    """When the buffer and the arguments that describe it count."""
    found = [CONDITIONS[p.condition]] if p.condition else []
    peer = function.after(p, "dest", "source", "target")
    if peer and p.direction != "inout":
        found.append(f"{peer.name}_ != MPI_PROC_NULL")
    if "exclusive" in function.flags and p.direction == "out":
        found.append("(sendbuf_ == MPI_IN_PLACE || vb_own_rank(comm_) != 0)")
    return found


def _uses(function: Function, p: Parameter) -> str:
    flags = {
        "VB_WRITTEN": p.direction != "in",
        "VB_RECEIVED": p.direction == "out" and function.first("source", "message"),
        "VB_CONVERTED": function.first("file", "string"),
        "VB_UNTRACKED": fortran.is_asynchronous(function) and not function.first("request"),
    }
    return " | ".join(flag for flag, holds in flags.items() if holds) or "0"


def _selection(function: Function, p: Parameter, count: Parameter, datatype: Parameter) -> str:
    """The fields of a `struct vb_selection`, or "" if the count and datatype are its alone."""
    is_result = p.direction != "in"
    length = count.length or function.option("receives" if is_result else "sends")
    if not length and not function.first("reduction"):
        return ""
    blocks = LENGTHS.get(length, "1")
    counts = f"VB_INTEGERS({count.name})"
    if is_result and "members" in (count.length, function.option("sends")):
        # In place, it holds the operands of all ranks.
        blocks = f"sendbuf_ == MPI_IN_PLACE ? {LENGTHS['members']} : 1"
        own = f"sendbuf_ == MPI_IN_PLACE || !{LENGTHS['members']} ? 0 : vb_own_rank(comm_)"
        counts = f"VB_INTEGERS({count.name} + ({own}))"
    fields = [f".blocks = {blocks}"]
    fields.append(f".counts = {counts}" if count.is_array else f".count = {count.name}_")
    displacements = function.after(p, "displacement", "aint")
    if count.is_array and displacements:
        fields.append(f".displacements = VB_INTEGERS({displacements.name})")
    fields.append(f".types = {'&' * (not datatype.is_array)}{datatype.name}_")
    fields += [".is_typed = true"] * datatype.is_array + [".grid = &comm_"] * (length == "inward")
    return ", ".join(fields)


def _address(function: Function, p: Parameter, datatype: Parameter) -> str:
    """What the C function gets for a buffer that is not plain."""
    count = function.after(p, "count", "large_count")
    start = f"&sections, {p.name}, {_uses(function, p)}"
    if not count:
        return f"vb_section_single({p.name}, &datatype_)"
    if count.kind_name == "large_count":
        return f"vb_section_partition(&sections, {p.name}, partitions_, count_, &datatype_)"
    if selection := _selection(function, p, count, datatype):
        return f"vb_section_stage({start}, (struct vb_selection){{{selection}}})"
    return f"vb_section_describe({start}, &{count.name}_, &{datatype.name}_)"


def _buffer(function: Function, p: Parameter) -> list[str]:
    following = function.parameters[function.parameters.index(p) + 1 :]
    if p.kind_name == "address" and any(q.name == "size" for q in following):
        return [f"size_ = vb_section_size({p.name}, size_);"]
    datatype = function.after(p, "datatype")
    if p.kind_name == "address" and any(q.name == "position" for q in following):
        count = function.first("count")
        assert count
        known, conditions = "MPI_BYTE", []
        value = (
            f"vb_section_packed(&sections, {p.name}, {_uses(function, p)}, *position, "
            f"{following[0].name}_, {count.name}_, &datatype_)"
        )
    elif datatype:
        known, conditions = f"{datatype.name}_", _conditions(function, p)
        if datatype.is_array:
            known = f"{datatype.name}_length ? *{known} : MPI_BYTE"
        value = _address(function, p, datatype)
    else:
        return []
    test = " && ".join([f"!vb_array_is_plain({p.name}, {known})", *conditions])
    return [f"if ({test})", f"    {p.name}_ = {value};"]


def around(function: Function, start: str, call: str) -> list[str]:
    """Goes between the conversions of the arguments and those of the results."""
    if function.first("accumulation") and not function.first("count"):
        plain = " && ".join(f"vb_array_is_plain({b}_addr, datatype_)" for b in ("origin", "result"))
        rest = "origin_addr, result_addr, datatype_, target_rank_, target_disp_, op_, win_"
        return [f"{start}{plain} ? {call} : vb_sections_fetch({rest});"]
    call = f"{start}{call};"
    before = [
        line for p in function.parameters if fortran.is_choice(p) for line in _buffer(function, p)
    ]
    if not any("&sections" in line for line in before):
        return [*before, call]
    request = "code ? MPI_REQUEST_NULL : request_" if function.first("request") else ""
    return [
        "struct vb_sections sections;",
        "sections.count = 0;",
        *before,
        call,
        "if (sections.count)",
        f"    vb_sections_end(&sections, {request or 'MPI_REQUEST_NULL'});",
    ]
