"""Writes the files that name every function: mpi.h, the export list and the calls' numbers."""

import re

import ctext
from entries import identifier
from table import Function

MARK = "/* Functions, each also under its profiling name */\n"

# Properties of a Function that the library can ask for, as vb_call_NAME(function).
TRAITS = (
    "begins_split",
    "ends_split",
    "is_collective",
    "is_partitioned",
    "is_twin",
    "joins",
    "makes_request",
    "packs",
    "persists",
    "polls",
    "receives",
    "sends",
    "sends_ready",
    "sends_standard",
    "synchronises",
)


def header(template: str, functions: list[Function]) -> str:
    prototypes = [
        ctext.fold(ctext.prototype(function, prefix + function.c_name) + ";") + "\n"
        for prefix in ("", "P")
        for function in functions
    ]
    return template.replace(MARK, MARK + "\n" + "".join(prototypes))


def exports(template: str, functions: list[Function]) -> str:
    """A version script with no version, which binaries built for other libraries do not ask for."""
    names = [prefix + function.c_name for function in functions for prefix in ("", "P")]
    names += re.findall(r"\*(MPI_\w+)", "".join(re.findall(r"^extern MPI.*", template, re.M)))
    return "{\nglobal:\n" + "".join(f"    {name};\n" for name in names) + "local:\n    *;\n};\n"


def _trait(name: str, functions: list[Function]) -> list[str]:
    cases = [f"case {identifier(function)}:" for function in functions]
    body = ["switch (function) {", *cases, "    return 1;", "}", "return 0;"]
    return ctext.block(f"static inline _Bool vb_call_{name}(int function)", body)


def calls(functions: list[Function]) -> str:
    numbers = [f"    {identifier(function)}," for function in functions]
    names = [f'    "{function.c_name}", \\' for function in functions]
    traits = [
        line
        for name in TRAITS
        for line in _trait(name, [function for function in functions if getattr(function, name)])
    ]
    return ctext.file(
        ["#pragma once", "", "enum {", "    VB_NO_CALL,", *numbers, "    VB_CALLS", "};", ""]
        + ["#define VB_CALL_NAMES \\", '    "", \\', *names, "", *traits]
    )
