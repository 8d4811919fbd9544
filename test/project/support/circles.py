"""Prints each set of modules under a folder that call each other in a circle.

A module is a C file with the header of its name. It calls another if it names a function that the
other defines, inline or not.
"""

import re
import sys
from pathlib import Path

Calls = dict[str, dict[str, str]]

NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
DIRECTIVE = re.compile(r"^ *#(?:.*\\\n)*.*", re.MULTILINE)
DEFINITION = re.compile(r"\b([a-z]\w*)\s*\([^;]*\)\s*$")
# Outside the library names have no prefix, and only a call tells a function from a variable.
NAME = re.compile(r"(?<![.>\w])(?<!struct )(?<!enum )(vb_\w+|\w+(?=\())")


def read(path: Path) -> tuple[set[str], set[str]]:
    """The functions that a file defines for others, and the others' names that it uses."""
    code = NOT_CODE.sub(" ", path.read_text())
    used = set(NAME.findall(" ".join(DIRECTIVE.findall(code))))
    defined: set[str] = set()
    own: set[str] = set()
    depth = 0
    for text, brace in re.findall(r"([^{}]*)([{}])", DIRECTIVE.sub("", code)):
        head = re.sub(r"\b(VB_PRINTF|__attribute__)\(.*?\)+", "", text.split(";")[-1])
        if depth:
            used.update(NAME.findall(text))
        elif path.suffix == ".c" and re.search(r"\bstatic\b", head):
            own.update(DEFINITION.findall(head))
        else:
            defined.update(DEFINITION.findall(head))
        depth += 1 if brace == "{" else -1
    return defined, used - own


def calls_in(root: Path) -> Calls:
    """For each module, the modules that it calls, each with one of the functions."""
    homes: dict[str, str] = {}
    uses: dict[str, set[tuple[str, str]]] = {}

    def key(path: Path, name: str) -> str:
        return name if name.startswith("vb_") else f"{path.parent}/{name}"

    for path in sorted(root.rglob("*.[ch]")):
        module = str(path.relative_to(root).with_suffix(""))
        if not module.startswith("generated/"):
            defined, used = read(path)
            homes.update({key(path, name): module for name in defined})
            uses.setdefault(module, set()).update((key(path, name), name) for name in used)
    return {
        module: {homes[k]: name for k, name in sorted(used) if homes.get(k, module) != module}
        for module, used in uses.items()
    }


def reachable(calls: Calls, start: str) -> set[str]:
    found: set[str] = set()
    pending = [start]
    while pending:
        new = calls[pending.pop()].keys() - found
        found |= new
        pending += new
    return found


def main() -> None:
    calls = calls_in(Path(sys.argv[1]))
    reach = {module: reachable(calls, module) for module in calls}
    circles = {tuple(sorted(m for m in reach[module] if module in reach[m])) for module in calls}
    for circle in sorted(circles - {()}):
        print("a circle:")
        for caller in circle:
            called = (f"{m} ({name})" for m, name in sorted(calls[caller].items()) if m in circle)
            print(f"  {caller} calls {', '.join(called)}")


main()
