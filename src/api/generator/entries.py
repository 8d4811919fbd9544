"""Writes the entry points of the standard ABI, one file for each chapter."""

import checks
import ctext
import kinds
from headers import Headers, called
from table import Chapter, Function, Parameter, expression


def identifier(function: Function) -> str:
    return f"VB_{function.c_name}"


def _inner(function: Function, parameter: Parameter) -> str:
    if function.is_raw or (parameter.kind.handle and checks.stays_handle(parameter)):
        return ctext.shaped(parameter, parameter.kind.c)
    return ctext.shaped(parameter, parameter.kind.inner)


def declarations(chapter: Chapter, headers: Headers) -> str:
    """The header that holds the hand-written implementations to the table."""
    check = "(readability-inconsistent-declaration-parameter-name)"  # The names are the standard's.
    objects = {kind.handle.name for kind in kinds.HANDLES.values() if kind.handle} | {"coll_call"}
    lines = ["#pragma once", "", '#include "util/compiler.h"', "#include <mpi.h>", ""]
    lines += [*(f"struct vb_{name};" for name in sorted(objects)), "", f"// NOLINTBEGIN{check}"]
    for function in chapter.written:
        if function.body == f"vb_api_{function.name.lower()}" and function.body not in headers:
            result = (
                "struct vb_coll_call" if "forms" in function.flags else ctext.result_type(function)
            )
            parameters = ", ".join(_inner(function, p) for p in function.parameters) or "void"
            lines.append(f"{result} {function.body}({parameters});")
    return ctext.file([*lines, f"// NOLINTEND{check}"])


def _enter(function: Function) -> list[str]:
    flags = [f"VB_CALL_{flag.upper()}" for flag in ("anytime", "io") if flag in function.flags]
    return [
        "struct vb_call call;",
        f"vb_call_enter(&call, {identifier(function)}, {' | '.join(flags) or 0});",
    ]


def _checked(function: Function) -> list[str]:
    run = [f"call.error = {checks.body(function)};", *checks.results(function)]
    return [
        *_enter(function),
        *checks.variables(function),
        *checks.full(function),
        "if (vb_call_begin(&call)) {",
        *ctext.indented(run),
        "}",
        "return vb_call_leave(&call);",
    ]


def _raw(function: Function) -> list[str]:
    if "unlocked" in function.flags:
        return [f"return {expression(function)};"]
    return [
        "vb_lock();",
        f"{ctext.result_type(function)} result = {expression(function)};",
        "vb_unlock();",
        "return result;",
    ]


def _quick(function: Function) -> list[str]:
    """The usual good call, with no more than the `quick` checks. Any other starts afresh."""
    owner = function.first(*checks.COMMS, "win")
    blamed = f"&{owner.name}_->object" if owner else "NULL"
    return [
        *checks.variables(function),
        f"if (vb_unlikely(!({' && '.join(checks.quick(function))}))) {{",
        "    vb_unlock();",
        f"    return checked_{function.name}({ctext.arguments(function)});",
        "}",
        f"vb_current_call = {identifier(function)};",
        f"int error = {checks.body(function)};",
        *checks.results(function),
        "if (vb_unlikely(error))",
        f"    return vb_call_fail({identifier(function)}, {blamed}, error);",
        "vb_unlock();",
        "return MPI_SUCCESS;",
    ]


def _short(function: Function) -> list[str]:
    """Its `short:` function checks for itself. After false, the general way takes the call."""
    return [
        f"if (vb_unlikely(!{function.option('short')}({ctext.arguments(function)})))",
        "    return false;",
        "vb_unlock();",
        "return true;",
    ]


def _hot(function: Function) -> list[str]:
    def define(start: str, prefix: str, lines: list[str]) -> list[str]:
        return ctext.block(start + ctext.prototype(function, f"{prefix}_{function.name}"), lines)

    def call(prefix: str) -> str:
        return f"{prefix}_{function.name}({ctext.arguments(function)})"

    inline, apart = "static VB_ALWAYS_INLINE ", "VB_NOINLINE static "
    has_lock = "vb_lock_fast(&vb_main_endpoint.lock)"
    lines = define(apart, "checked", _checked(function)) + define(inline, "quick", _quick(function))
    locked = call("quick")
    if function.option("short"):
        lines += define(inline, "short", _short(function))
        locked = f"({call('short')} ? MPI_SUCCESS : {locked})"
    slowly = f"return vb_call_lock_slowly() ? {locked} : {call('checked')};"
    lines += define(apart, "contended", [slowly])
    entry = [f"return {has_lock} ? {call('quick')} : {call('contended')};"]
    if function.option("short"):  # Apart, so that the short way saves no registers for the other.
        lines += define(apart, "general", entry)
        entry = [f"return {has_lock} && {call('short')} ? MPI_SUCCESS : {call('general')};"]
    return lines + ctext.block(_head(function), entry)


def _head(function: Function) -> str:
    return "VB_ENTRY " + ctext.prototype(function, f"P{function.c_name}")


def _entry(function: Function) -> list[str]:
    if "hot" in function.flags:
        lines = _hot(function)
    else:
        lines = ctext.block(
            _head(function), _raw(function) if function.is_raw else _checked(function)
        )
    return [*lines[:-1], f"VB_PROFILED({function.c_name});", ""]


def definitions(chapter: Chapter, headers: Headers) -> str:
    names = {name for function in chapter.functions for name in called(expression(function))}
    names |= {function.option("short") for function in chapter.functions}
    needed = {headers[name] for name in names if name in headers}
    needed |= {"api/check.h", "generated/calls.h", f"generated/{chapter.name}.h"}
    lines = [f'#include "{header}"' for header in sorted(needed)] + [""]
    for function in chapter.functions:
        lines += _entry(function)
    return ctext.file(lines)
