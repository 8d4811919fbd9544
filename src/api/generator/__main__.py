"""Generates the library's interfaces from the function table.

Usage: python3 src/api/generator library|bindings OUTPUT_FOLDER

The bindings are the foreign ABIs and Fortran.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import abis
import constants
import entries
import foreign
import foreign_headers
import fortran_calls
import fortran_modules
import headers
import lists
import table
from abis import API


def library(chapters: list[table.Chapter], found: headers.Headers) -> Iterator[tuple[str, str]]:
    functions, template = table.functions(chapters), (API / "mpi.h.in").read_text()
    yield "mpi.h", lists.header(template, functions)
    yield "calls.h", lists.calls(functions)
    yield "exports.map", lists.exports(template, functions)
    for chapter in chapters:
        yield f"{chapter.name}.h", entries.declarations(chapter, found)
        yield f"{chapter.name}.c", entries.definitions(chapter, found)


def bindings(chapters: list[table.Chapter], found: headers.Headers) -> Iterator[tuple[str, str]]:
    functions, template = table.functions(chapters), (API / "mpi.h.in").read_text()
    standard = constants.standard(template)
    yield "foreign_renames.h", foreign_headers.renames(functions)
    yield "openmpi/cxx.h", foreign_headers.cxx_objects(abis.OPENMPI)
    for abi in abis.FOREIGN:
        yield f"{abi.name}/mpi.h", foreign_headers.header(abi, template, functions)
        yield f"{abi.name}/values.h", foreign_headers.values(abi, standard)
        yield f"{abi.name}/modules.h", foreign_headers.modules(abi, standard)
        yield f"{abi.name}/calls.c", foreign.definitions(abi, functions, found)
        yield f"{abi.name}/fortran_calls.c", fortran_calls.definitions(abi, functions, found)

    include_file = (API / "fortran/mpif.h.in").read_text()
    modules = (API / "fortran/modules.f90.in").read_text()
    yield "mpif.h", fortran_modules.include_file(include_file, standard)
    yield "modules.f90", fortran_modules.modules(modules, standard, functions)
    yield "fortran_calls.c", fortran_calls.definitions(None, functions, found)


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    part, folder = sys.argv[1:]
    outputs = {"library": library, "bindings": bindings}[part]
    try:
        for name, text in outputs(table.read(API / "table"), headers.scan(API.parent)):
            write_if_changed(Path(folder) / name, text)
    except table.TableError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
