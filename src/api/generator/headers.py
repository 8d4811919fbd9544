"""Finds which header declares each vb_ function."""

import re
from pathlib import Path

# A function's name, and its header as an #include names it.
Headers = dict[str, str]

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.S)


def called(expression: str) -> list[str]:
    return re.findall(r"\b(vb_\w+)\s*\(", expression)


def declared(text: str) -> list[str]:
    """The functions at file scope, however the text is laid out."""
    code = COMMENT_OR_LITERAL.sub(" ", text.replace("\\\n", ""))
    outside, depth = "", 0
    for piece in re.split(r"([(){}])", re.sub(r"^\s*#.*", "", code, flags=re.M)):
        outside += "" if depth else piece.replace("{", ";")
        depth += (piece in ("(", "{")) - (piece in (")", "}"))
    statements = [s for s in outside.split(";") if not re.search(r"\btypedef\b|=", s)]
    return called(";".join(statements))


def scan(root: Path) -> Headers:
    paths = [path.relative_to(root) for path in sorted(root.rglob("*.h"))]
    return {
        name: path.as_posix()
        for path in paths
        if "generated" not in path.parts
        for name in declared((root / path).read_text())
    }
