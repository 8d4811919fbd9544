"""What the Fortran modules and the C functions behind them must agree on."""

from dataclasses import replace

import kinds
from table import Function, Parameter


def functions(everything: list[Function]) -> list[Function]:
    """Those that Fortran has. A twin that would differ in no kind is left out."""
    return [
        function
        for function in everything
        if "c_only" not in function.flags
        and (
            not function.is_twin
            or any(p.kind.large and p.kind.c == "int" for p in function.parameters)
        )
    ]


def is_large(function: Function) -> bool:
    """Only mpi_f08 has these."""
    return function.c_name.endswith("_c")


def is_choice(p: Parameter) -> bool:
    return p.kind_name in (*kinds.BUFFERS, "address")


def has_choice(function: Function) -> bool:
    return any(map(is_choice, function.parameters))


def is_text(p: Parameter) -> bool:
    return p.kind_name in ("string", "strings", "argvs")


def parameters(function: Function) -> list[Parameter]:
    return [p for p in function.parameters if p.kind_name not in ("argc", "argv")]


def has_ierror(function: Function) -> bool:
    return not function.result and "variadic" not in function.flags


def is_asynchronous(function: Function) -> bool:
    """Whether the buffers are in use outside the call too."""
    request = function.first("request")
    # A split collective gives the count in one call, and gets the status in another.
    is_split = function.first("file") and not (function.first("count") and function.first("status"))
    return bool(request and request.direction == "out" or is_split or function.first("target"))


def binds_to_c(function: Function) -> bool:
    """Otherwise gfortran passes a section of components, such as a%b, as a short-lived copy. Not
    for blocking calls: it cannot pass polymorphic variables and vector subscripts this way."""
    return is_asynchronous(function) and has_choice(function)


def mpi_name(function: Function) -> str:
    """The standard's name for the specific procedure of the module mpi."""
    return function.c_name + "_fts" * has_choice(function)


def f08_name(function: Function) -> str:
    """The standard's name for the specific procedure."""
    return function.c_name + ("_f08ts" if has_choice(function) else "_f08")


def generic_name(function: Function) -> str:
    if function.first(
        *(p.kind_name for p in function.parameters if kinds.is_callback(p.kind_name))
    ):
        return function.c_name  # Procedure arguments cannot tell two specific procedures apart.
    return replace(function, is_twin=False).c_name.removesuffix("_c")
