"""Writes the entry points of the standard ABI, one file for each chapter."""

import checks
import ctext
import kinds
import locks
import observers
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


def _call(function: Function, name: str) -> str:
    return f"{name}({ctext.arguments(function)})"


def _before_locking(function: Function) -> list[str]:
    """What a call does while it may be one of several threads', with no lock."""
    lines = locks.choose_sibling(function)
    if function.option("lockfree"):
        attempt = _call(function, function.option("lockfree"))
        lines += [f"if (vb_call_is_lockfree() && {attempt})", "    return MPI_SUCCESS;"]
    return lines


def _enter(function: Function) -> list[str]:
    flags = [f"VB_CALL_{flag.upper()}" for flag in ("anytime", "io") if flag in function.flags]
    return [
        "struct vb_call call;",
        f"vb_call_enter(&call, {identifier(function)}, {' | '.join(flags) or 0},",
        f"              {locks.needed(function)});",
    ]


def _checked(function: Function) -> list[str]:
    run = [f"call.error = {checks.body(function)};", *checks.results(function)]
    return [
        *_enter(function),
        *checks.variables(function),
        *checks.full(function),
        *(["MPI_Status ignored;"] if observers.has_envelope(function) else []),
        f"if (vb_call_begin(&call) || vb_call_observe(&call, {observers.handles(function)})) {{",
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


def _quick(function: Function, unlock: str = "vb_unlock") -> list[str]:
    """The usual good call, with no more than the `quick` checks. Any other starts afresh."""
    owner = function.first(*checks.COMMS, "win")
    blamed = f"&{owner.name}_->object" if owner else "NULL"
    return [
        *checks.variables(function),
        f"if (vb_unlikely(!({' && '.join(checks.quick(function))}))) {{",
        "    vb_unlock();",
        f"    return checked_{function.name}({ctext.arguments(function)});",
        "}",
        f"int error = {checks.body(function)};",
        *checks.results(function),
        "if (vb_unlikely(error))",
        f"    return vb_call_fail({identifier(function)}, {blamed}, error);",
        f"{unlock}();",
        "return MPI_SUCCESS;",
    ]


def _hot(function: Function) -> list[str]:
    """A `short:` function checks for itself. After false, the general way takes the call."""

    def define(start: str, prefix: str, lines: list[str]) -> list[str]:
        return ctext.block(start + ctext.prototype(function, f"{prefix}_{function.name}"), lines)

    def call(prefix: str) -> str:
        return _call(function, f"{prefix}_{function.name}")

    inline, apart = "static VB_ALWAYS_INLINE ", "VB_NOINLINE static "
    short = function.option("short") and _call(function, function.option("short"))
    lines = define(apart, "checked", _checked(function)) + define(inline, "quick", _quick(function))
    contended = [
        *_before_locking(function),
        f"if (!vb_call_lock_slowly({locks.needed(function)}))",
        f"    return {call('checked')};",
        *(["vb_short_lock_for(target_rank, win);"] if short and function.first("win") else []),
        *([f"if ({short})", "    return (vb_unlock_one(), MPI_SUCCESS);"] if short else []),
        f"vb_set_current_call({identifier(function)});",
        *_quick(function, "vb_unlock_one"),
    ]
    lines += define(apart, "contended", contended)
    named = f"(vb_biased_call = {identifier(function)}, {call('quick')})"
    entry = f"return vb_lock_fast() ? {named} : {call('contended')};"
    if short:  # Apart, so that the short way saves no registers for the other.
        lines += define(apart, "general", [entry])
        done = "(vb_unlock_fast(), MPI_SUCCESS)"
        entry = f"return vb_lock_fast() && {short} ? {done} : {call('general')};"
    if function.option("inline"):
        attempt = f"vb_call_is_lockfree() && {_call(function, function.option('inline'))}"
        unbiased = f"{attempt} ? MPI_SUCCESS : {call('contended')}"
        entry = f"return vb_lock_fast() ? ({short} ? {done} : {call('general')}) : {unbiased};"
    return lines + ctext.block(_head(function), [entry])


def _head(function: Function) -> str:
    return "VB_ENTRY " + ctext.prototype(function, f"P{function.c_name}")


def _entry(function: Function) -> list[str]:
    if "hot" in function.flags:
        lines = _hot(function)
    else:
        lines = ctext.block(
            _head(function),
            _raw(function) if function.is_raw else _before_locking(function) + _checked(function),
        )
    return [*lines[:-1], f"VB_PROFILED({function.c_name});", ""]


def definitions(chapter: Chapter, headers: Headers) -> str:
    names = {name for function in chapter.functions for name in called(expression(function))}
    names |= {f.option(word) for f in chapter.functions for word in ("short", "lockfree", "locks")}
    needed = {headers[name] for name in names if name in headers}
    needed |= {"api/check.h", "checker/details.h", "generated/calls.h"}
    needed.add(f"generated/{chapter.name}.h")
    lines = [f'#include "{header}"' for header in sorted(needed)] + [""]
    for function in chapter.functions:
        lines += _entry(function)
    return ctext.file(lines)
