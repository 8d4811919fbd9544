"""Writes a foreign ABI's entry points, which call the standard ABI's."""

import abis
import binding
import ctext
import kinds
from abis import Abi
from binding import Conversion
from headers import Headers
from table import Function, Parameter, expression

# These implementations take the foreign values as they are.
UNCONVERTED = ("vb_status_convert", "vb_handle_to_int", "vb_handle_from_int")

# Kinds whose special values are addresses, and the function of foreign/convert.h for each.
SENTINELS = {
    **dict.fromkeys(kinds.BUFFERS, "buffer"),
    **{k: k for k in ("address", "weights", "pvar")},
}

# See binding.follow_up.
FOLLOW_UPS = {
    r"in \w+: User_function(_c)?": "vb_foreign_adapt_op({op}_)",
    r"in \w+: \w+_errhandler_function": "vb_foreign_adapt_errhandler({errhandler}_)",
    r"in \w+: (\w+_copy_attr|Copy)_function": "vb_foreign_adapt_keyval({keyval}_)",
    r"out \w+: \w*attribute": "vb_foreign_translate_attribute({keyval}_, attribute_val, flag)",
    "out array_of_integers: int": "vb_foreign_translate_contents(datatype_, array_of_integers)",
    "out buffer_addr: pointer": "vb_foreign_translate_detached(buffer_addr)",
    # The standard's way to say that this is not its ABI.
    "out abi_major: int": "*abi_major = *abi_minor = -1",
}


def _their_type(function: Function, p: Parameter) -> str:
    if p.kind.handle:
        return "intptr_t" if p.kind.handle.name == "file" else "vb_foreign_handle"
    if p.kind_name in ("status", "f08_status"):
        return "vb_foreign_status *"
    return ctext.value_type(p, function.is_twin)


def _length(function: Function, p: Parameter) -> str:
    by_address = any(q.name == p.length and q.by_address for q in function.parameters)
    given = f"{p.length} ? *{p.length} : 0" if by_address else p.length
    return f"int64_t {p.name}_length = {binding.length(p, given)};"


def _handle(function: Function, p: Parameter) -> Conversion:
    assert p.kind.handle
    name, kind, null = p.name, f"VB_KIND_{p.kind.handle.name.upper()}", p.kind.handle.null
    if p.is_array:
        both = f"{name}, {name}_length"
        take = f"vb_from_foreign_handles(&arena, {both}, {kind})"
        if p.direction == "out":
            take = f"vb_foreign_blank_handles(&arena, {both})"
        after = {
            "out": [f"vb_to_foreign_handles({both}, {name}_, {kind});"],
            "inout": [f"vb_foreign_requests_end({both}, {name}_);"],
        }.get(p.direction, [])
        before = [_length(function, p), f"void *{name}_ = {take};"]
        return Conversion(f"{name}_", before, after, late=True)
    if p.direction == "in":
        value = f"vb_from_foreign_handle((vb_foreign_handle){name}, {kind})"
        return Conversion(f"{name}_", [f"{p.kind.c} {name}_ = {value};"])
    if p.direction == "out":
        start = "NULL"
        end = [f"if ({name}_)", f"    *{name} = vb_to_foreign_handle({name}_, {kind});"]
    else:  # No call changes a handle but to the null one.
        start = f"{name} ? vb_from_foreign_handle((vb_foreign_handle)*{name}, {kind}) : NULL"
        end = [f"if ({name}_ == {null})", f"    *{name} = VB_FOREIGN_{null};"]
        end *= p.direction == "inout"
    return Conversion(f"{name} ? &{name}_ : NULL", [f"{p.kind.c} {name}_ = {start};"], end)


def _constant(function: Function, p: Parameter) -> Conversion:
    name = p.name
    into, back = f"vb_from_foreign_{p.kind_name}", f"vb_to_foreign_{p.kind_name}"
    if p.length == "*":
        return Conversion(name)
    if p.is_array and p.direction == "in":
        values = f"vb_from_foreign_values(&arena, {name}, {name}_length, {into})"
        return Conversion(f"{name}_", [_length(function, p), f"int *{name}_ = {values};"])
    if p.is_array:
        return Conversion(
            name, [], ["if (!code)", f"    vb_to_foreign_values({name}, {p.length}, {back});"]
        )
    if p.direction == "in":
        return Conversion(f"{name}_", [f"int {name}_ = {into}({name});"])
    start = f"{name} ? {into}(*{name}) : 0" if p.direction == "inout" else "0"
    end = [f"if ({name} && !code)", f"    *{name} = {back}({name}_);"]
    return Conversion(f"{name} ? &{name}_ : NULL", [f"{p.kind.c} {name}_ = {start};"], end)


def _status(p: Parameter) -> Conversion:
    name = p.name
    if p.is_array:
        before = f"MPI_Status *{name}_ = vb_foreign_blank_statuses(&arena, {name}, {p.length});"
        return Conversion(
            f"{name}_", [before], [f"vb_to_foreign_statuses({name}, {name}_, {p.length});"]
        )
    fill = "vb_foreign_blank_status" if p.direction == "out" else "vb_from_foreign_status"
    before = f"MPI_Status {name}_storage, *{name}_ = {fill}({name}, &{name}_storage);"
    after = [f"if ({name}_)", f"    vb_to_foreign_status({name}, {name}_);"] * (p.direction != "in")
    return Conversion(f"{name}_", [before], after)


def _text(function: Function, p: Parameter) -> Conversion:
    """The standard's function may write more than this ABI's buffer holds."""
    length = "resultlen" if any(q.name == "resultlen" for q in function.parameters) else "NULL"
    copy = f"    vb_to_foreign_text({p.name}, VB_FOREIGN_{p.length}, {p.name}_, {length});"
    before = [f"char {p.name}_[{p.length}];"]
    return Conversion(f"{p.name} ? {p.name}_ : NULL", before, ["if (!code)", copy])


def _convert(abi: Abi, function: Function, p: Parameter) -> Conversion:
    name = p.name
    if p.kind.handle:
        return _handle(function, p)
    if p.kind.family:
        return _constant(function, p)
    if p.kind_name == "status":
        return _status(p)
    if p.kind_name == "string" and p.direction == "out" and p.length in abi.values:
        return _text(function, p)
    if p.kind_name in SENTINELS and not p.by_address and not function.only_locates:
        value = f"vb_from_foreign_{SENTINELS[p.kind_name]}({name})"
        return Conversion(f"{name}_", [f"void *{name}_ = {value};"])
    if p.kind_name == "any_handle":
        return Conversion(f"vb_from_foreign_any_handle({name}, &{name}_)", [f"void *{name}_;"])
    return Conversion(name)


def _body(abi: Abi, function: Function, headers: Headers) -> list[str]:
    if function.body.startswith(UNCONVERTED):
        return [f"return {expression(function).replace('vb_', 'vb_foreign_', 1)};"]
    short = function.c_name.removeprefix("MPI_").lower()
    own = (f"vb_{abi.name}_{short}", f"vb_foreign_{short}")
    target = next((name for name in own if name in headers), f"P{function.c_name}")
    if function.result:
        return [f"return {target}({ctext.arguments(function)});"]
    conversions = [_convert(abi, function, p) for p in function.parameters]
    then = binding.follow_up(function, FOLLOW_UPS)
    lines = binding.statements(conversions, lambda given: [f"int code = {target}({given});", *then])
    return [*lines, "return vb_to_foreign_errorcode(code);"]


def definitions(abi: Abi, functions: list[Function], headers: Headers) -> str:
    own = {header for name, header in headers.items() if name.startswith(f"vb_{abi.name}_")}
    needed = [*sorted(own), "api/foreign/special.h", "api/lengths.h"]
    lines = [f'#include "{header}"' for header in needed] + [""]
    for function in functions:
        name, result = function.c_name, ctext.result_type(function)
        if function.result in kinds.HANDLES:
            result = _their_type(function, Parameter("", function.result))
        items = [ctext.shaped(p, _their_type(function, p)) for p in function.parameters]
        parameters = ", ".join(items + ["..."] * ("variadic" in function.flags)) or "void"
        is_hidden = name.endswith("_c") and not abi.has_large_counts
        head = f"VB_FOREIGN_{'PMPI_' * is_hidden}ENTRY({result}, {name}, ({parameters}))"
        lines += ctext.block(head, _body(abi, function, headers))
        for alias in abis.other_names(name, abi.c_aliases):
            lines += [f"VB_FOREIGN_ALIAS({alias}, {name});", ""]
    for name in abi.unserved:
        head = f"VB_FOREIGN_ENTRY(int, {name}, (void))"
        lines += ctext.block(head, [f'return vb_foreign_unserved("{name}");'])
    return ctext.file(lines)
