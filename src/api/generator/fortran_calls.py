"""Writes the C functions behind the Fortran interfaces. Each ABI has its own."""

from collections.abc import Iterator

import abis
import binding
import ctext
import fortran
import fortran_sections
import kinds
from abis import Abi
from binding import Conversion
from headers import Headers
from table import Function, Parameter

BY_ADDRESS = (*kinds.OPAQUE, "extra_state", "old_state")

# See binding.follow_up. These make callbacks get their handles as integers, by address.
FOLLOW_UPS = {
    r"in \w+: User_function(_c)?": "code = PMPIX_Op_use_fortran({op}_)",
    r"in \w+: \w+_errhandler_function": "code = PMPIX_Errhandler_use_fortran({errhandler}_)",
}


def _declaration(function: Function, p: Parameter, f08: bool) -> str:
    if fortran.is_choice(p):
        return f"const struct vb_descriptor *{p.name}" if f08 else f"void *{p.name}"
    if fortran.is_text(p):
        return f"char *{p.name}"
    if p.kind.handle or p.kind_name in ("status", "weights"):
        return f"MPI_Fint *{p.name}"
    if p.kind_name == "range":
        return f"int {p.name}[][3]"
    if p.kind_name in BY_ADDRESS or kinds.is_callback(p.kind_name):
        return ctext.declare(p.kind.c, p.name)
    return f"{ctext.value_type(p, function.is_twin)} *{p.name}"


def _handle(p: Parameter) -> Conversion:
    assert p.kind.handle
    name, kind = p.name, p.kind.handle.name.capitalize()
    if p.is_array:
        length = f"int64_t {name}_length = {binding.length(p, '*' + p.length)};"
        both = f"{name}, {name}_length"
        value = f"vb_from_fortran_{kind}s(&arena, {both})"
        if p.direction == "out":
            value = f"vb_blank_{kind}s(&arena, {name}_length)"
        before = f"{p.kind.c} *{name}_ = {value};"
        after = {
            "out": [f"vb_to_fortran_{kind}s({both}, {name}_);"],
            "inout": [f"vb_requests_end({both}, {name}_);"],
        }.get(p.direction, [])
        return Conversion(f"{name}_", [length, before], after, late=True)
    start = p.kind.handle.null if p.direction == "out" else f"VB_F2C({kind}, *{name})"
    back = f"*{name} = VB_C2F({kind}, {name}_);"
    ends = {"out": [back], "inout": [f"if ({name}_ == {p.kind.handle.null})", f"    {back}"]}
    argument = "&" * p.by_address + f"{name}_"
    return Conversion(argument, [f"{p.kind.c} {name}_ = {start};"], ends.get(p.direction, []))


def _text_in(function: Function, p: Parameter) -> Conversion:
    text = f"&arena, {p.name}, {p.name}_size"
    count = "*count" if function.first("argvs") else "-1"
    subject = function.parameters[0].kind_name
    keeps_blanks = p.name == f"{subject}_name" or subject == "errorcode"  # It labels the subject.
    c_type, value = {
        "string": ("char *", f"vb_string_in({text}, {str(keeps_blanks).lower()})"),
        "strings": ("char **", f"vb_strings_in({text}, {count})"),
        "argvs": ("char ***", f"vb_argvs_in({text}, {count})"),
    }[p.kind_name]
    if p.condition == "root":
        value = f"vb_own_rank(comm_) == root_ ? {value} : NULL"
    return Conversion(f"{p.name}_", [f"{c_type}{p.name}_ = {value};"], late=True)


def _text_out(function: Function, p: Parameter) -> Conversion:
    room = next((q for q in function.parameters if q.name == p.length), None)
    before = f"char *{p.name}_ = vb_string_buffer(&arena, {'*' * bool(room)}{p.length});"
    written = ["!code"] + ["*flag"] * any(q.name == "flag" for q in function.parameters)
    written += [f"{room.name}_had_room"] if room and room.by_address else []
    after = [
        f"if ({' && '.join(written)})",
        f"    vb_string_out({p.name}, {p.name}_size, {p.name}_);",
    ]
    return Conversion(f"{p.name}_", [before], after)


def _room(function: Function, p: Parameter) -> Conversion:
    """A string's length that goes both ways. Only in C does it count the terminator."""
    name = p.name
    before = [f"bool {name}_had_room = *{name} > 0;", f"int {name}_ = *{name} + {name}_had_room;"]
    found = "!code && *flag" if function.first("logical") else "!code"
    return Conversion(f"&{name}_", before, [f"if ({found})", f"    *{name} = {name}_ - 1;"])


def _index(p: Parameter) -> Conversion:
    written, count = ("outcount", "*outcount") if p.is_array else (p.name, "1")
    after = [f"vb_count_from_one({p.name}, {count});"]
    return Conversion(p.name, [f"*{written} = MPI_UNDEFINED;"], after)


def _convert(function: Function, p: Parameter, f08: bool) -> Conversion:
    name = p.name
    if p.kind.handle:
        return _handle(p)
    if fortran.is_choice(p):
        address = f"{name}->base" if f08 else name
        return Conversion(f"{name}_", [f"void *{name}_ = vb_buffer_in({address});"])
    if fortran.is_text(p):
        return _text_in(function, p) if p.direction == "in" else _text_out(function, p)
    if p.by_address and any(
        q.kind_name == "string" and q.length == name for q in function.parameters
    ):
        return _room(function, p)
    if p.kind_name == "index":
        return _index(p)
    if name == "buffer_addr" and not f08:  # There it is a buffer that is not used.
        return Conversion(f"&{name}_", [f"void *{name}_ = {name};"])
    special = {
        "argc": "0",
        "argv": "NULL",
        "status": f"vb_status_in({name})",
        "weights": f"vb_weights_in({name})",
        "errorcode": f"vb_errcodes_in({name})" if p.is_array else "",
    }.get(p.kind_name)
    if special or p.direction != "in" or p.is_array or p.kind.c.endswith("*"):
        return Conversion(special or name)
    c_type = "MPI_Count" if p.kind_name == "count" else ctext.value_type(p, function.is_twin)
    return Conversion(f"{name}_", [f"{c_type} {name}_ = *{name};"])


def _definition(function: Function, name: str, f08: bool, target: str) -> list[str]:
    parameters = fortran.parameters(function)
    items = [_declaration(function, p, f08) for p in parameters]
    items += ["MPI_Fint *ierror"] * fortran.has_ierror(function)
    items += [f"size_t {p.name}_size" for p in parameters if fortran.is_text(p)]
    conversions = [_convert(function, p, f08) for p in function.parameters]
    start = "int code = " if fortran.has_ierror(function) else "return " * bool(function.result)

    def call(arguments: str) -> list[str]:
        text = f"{target}({arguments})"
        made = fortran_sections.around(function, start, text) if f08 else [f"{start}{text};"]
        return made + binding.follow_up(function, FOLLOW_UPS)

    lines = binding.statements(conversions, call)
    lines += ["vb_report(ierror, code);"] * fortran.has_ierror(function)
    result = ctext.result_type(function) if function.result else "void"
    return ctext.block(f"VB_FORTRAN_ENTRY({result}, {name}, ({', '.join(items) or 'void'}))", lines)


def _names(function: Function, has_descriptors: bool) -> dict[str, str]:
    """Each name of its procedures, with that of the one which has the code."""
    old, new = function.c_name.lower() + "_", fortran.f08_name(function).lower() + "_"
    if fortran.is_large(function):
        return {new: new} if has_descriptors else {}
    names = {old: old}
    if not fortran.has_choice(function):
        names[new] = new if any(p.name == "buffer_addr" for p in function.parameters) else old
    elif has_descriptors:
        names |= {new: new, fortran.mpi_name(function).lower() + "_": new}
    else:
        names[old + "f08_"] = old
    if any(p.name == "baseptr" for p in function.parameters):
        names[old + "cptr_"] = old
    if function.option("formerly"):
        names[f"mpi_{function.option('formerly').lower()}_"] = old
    return names


def _entries(abi: Abi | None, function: Function, headers: Headers) -> Iterator[str]:
    own = f"vb_fortran_{function.c_name.removeprefix('MPI_').lower()}"
    target = own if own in headers else f"VB_IN_C({function.c_name})"
    for name, defined in _names(function, not abi or abi.has_descriptors).items():
        if name == defined:
            yield from _definition(function, name, name != function.c_name.lower() + "_", target)
        else:
            yield f"VB_FORTRAN_ALIAS({name}, {defined});"
        for alias in abis.other_names(name, abi.fortran_aliases) if abi else ():
            macro = "VB_FOREIGN_NAME" if alias.startswith("p") else "VB_FORTRAN_ALIAS"
            yield f"{macro}({alias}, {defined});"
    yield ""


def _unserved(abi: Abi) -> Iterator[str]:
    for name, count in abi.unserved.items():
        if count is not None:
            ignored = "".join(f"__attribute__((unused)) void *_{at}, " for at in range(count))
            own = name.lower() + "_"
            yield f"int {name}(void);"
            head = f"VB_FORTRAN_ENTRY(void, {own}, ({ignored}MPI_Fint *ierror))"
            yield from ctext.block(head, [f"vb_report(ierror, {name}());"])
            yield from (f"VB_FORTRAN_ALIAS({own}{end}, {own});" for end in ("f08_", "f08ts_"))


def definitions(abi: Abi | None, functions: list[Function], headers: Headers) -> str:
    """For a foreign ABI, or for the standard's."""
    needed = ("fortran/convert.h", "fortran/sections.h", "fortran/special.h", "lengths.h")
    lines = [f'#include "api/{header}"' for header in needed] + [""]
    for function in fortran.functions(functions):
        lines += _entries(abi, function, headers)
    return ctext.file([*lines, *(_unserved(abi) if abi else ())])
