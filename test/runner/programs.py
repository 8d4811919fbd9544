"""Compiles the test programs that are missing or stale, with the build tree's own flags."""

from __future__ import annotations

import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .heads import ROOT, TESTS, Head, HeadError, read_head

MAKE_VARIABLES = ("CC", "CFLAGS", "LDFLAGS", "CORE_LIBS", "lib_libmpi_abi_so_1_OBJECTS")
# The flags for a program that runs under each tool, as a user would build it.
TOOLS: dict[str, list[str]] = {
    "memcheck": [],
    "asan": ["-fsanitize=address"],
    "tsan": ["-fsanitize=thread"],
    "checker": [],
}


class BuildTree:
    def __init__(self, path: Path, tool: str = "") -> None:
        self.path = path.resolve()
        self.tool = tool
        rule = "show: ; " + "".join(f"$(info $({name}))" for name in MAKE_VARIABLES)
        command = ["make", "-s", "-o", "Makefile", "--no-print-directory", "--eval", rule, "show"]
        lines = subprocess.check_output(command, cwd=self.path, text=True).split("\n")
        self.variables = {name: shlex.split(line) for name, line in zip(MAKE_VARIABLES, lines)}

    @property
    def is_sanitized(self) -> bool:
        return any("sanitize" in word for word in self.variables["CC"])

    def tool_flags(self, head: Head) -> list[str]:
        return TOOLS.get(self.tool, []) if head.kind == "mpi" else []

    def folder(self, head: Head) -> Path:
        return self.path / "test" / (self.tool if self.tool_flags(head) else "")

    def program(self, head: Head) -> Path:
        if head.path.suffix != ".c":
            return head.path
        return self.folder(head) / (head.name + (".so" if head.kind == "library" else ""))

    def compiler(self, head: Head) -> list[str]:
        if head.kind == "mpi":
            return [str(self.path / "bin/mpicc"), *self.tool_flags(head)]
        # A library is preloaded into shells too, which have no sanitizer's runtime.
        is_sanitized = head.kind != "library"
        return [word for word in self.variables["CC"] if is_sanitized or "sanitize" not in word]

    def compile_command(self, head: Head, source: Path, output: Path) -> list[str]:
        folders = [TESTS]
        if head.kind != "mpi":
            folders += [ROOT / "src", self.path, self.path / "src", self.path / "include"]
        return [
            *self.compiler(head),
            *("-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread"),
            *(["-fPIC"] if head.kind == "library" else []),
            *self.variables["CFLAGS"],
            *(f"-I{folder}" for folder in folders),
            *(flag for flag in head.flags if not flag.startswith(("-l", "-Wl,"))),
            *("-MMD", "-c", str(source), "-o", str(output)),
        ]

    def archives(self, head: Head) -> list[Path]:
        return [self.path / "libcore.a"] if head.kind in ("unit", "static") else []

    def api_objects(self, head: Head) -> list[Path]:
        names = self.variables["lib_libmpi_abi_so_1_OBJECTS"] if head.kind == "static" else []
        return [self.path / name for name in names]

    def link_command(self, head: Head, objects: list[Path]) -> list[str]:
        command = [*self.compiler(head), *self.variables["CFLAGS"], *self.variables["LDFLAGS"]]
        command += ["-pthread", "-o", str(self.program(head)), *map(str, objects)]
        if head.kind == "library":
            command.append("-shared")
        for archive in self.archives(head):
            command += ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
            command += self.variables["CORE_LIBS"]
        return [*command, *head.flags, "-lm"]


def included_files(output: Path) -> list[Path]:
    rule = output.with_suffix(".d")
    if not rule.exists():
        return [rule]
    words = shlex.split(rule.read_text().replace("\\\n", " "))
    return [ROOT / word for word in words[1:]]


def refresh(output: Path, inputs: list[Path], command: list[str]) -> None:
    """Runs the command if it has changed, or an input has."""
    record = output.with_name(output.name + ".command")
    if output.exists() and record.exists() and record.read_text() == shlex.join(command):
        made = output.stat().st_mtime_ns
        if all(path.exists() and path.stat().st_mtime_ns <= made for path in inputs):
            return
    output.parent.mkdir(parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True)
    record.write_text(shlex.join(command))


def build_program(tree: BuildTree, path: Path) -> str:
    """Returns what went wrong, or nothing."""
    try:
        head = read_head(path)
        objects = tree.api_objects(head)
        for source in [path, *head.sources]:
            output = tree.folder(head) / "objects" / head.name / (source.stem + ".o")
            refresh(output, included_files(output), tree.compile_command(head, source, output))
            objects.append(output)
        refresh(tree.program(head), objects + tree.archives(head), tree.link_command(head, objects))
    except subprocess.CalledProcessError as error:
        return f"{path} does not build:\n{error.stderr}"
    except (HeadError, OSError) as error:
        return f"{path} does not build: {error}"
    return ""


def build_programs(tree: BuildTree, paths: set[Path]) -> dict[Path, str]:
    """Returns the errors, by source file."""
    sources = sorted(path for path in paths if path.suffix == ".c")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        errors = pool.map(lambda path: build_program(tree, path), sources)
        return {path: error for path, error in zip(sources, errors) if error}
