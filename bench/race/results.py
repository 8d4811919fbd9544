"""A race's figures, as a table and as a plot."""

import math
import re
import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

from race.contestants import VERBATIM

ROW = re.compile(r"^(\S+)\s+([\d.]+) us", re.MULTILINE)  # As the programs print one.
# Not MPIs: what the same movement of data costs without one.
FLOORS = ("no MPI", "perftest")
ARBITRARY = "passive-after-"  # Without asynchronous progress these take as long as we choose.
CROSSINGS = re.compile(r"between crossings of ([\d.]+) and ([\d.]+)")


@dataclass(frozen=True)
class Batch:
    microseconds: float
    crossings: tuple[float, ...] = ()  # Of a cache line, before and after; on one host only.


def batches_in(output: str) -> dict[str, list[Batch]]:
    found = defaultdict(list)
    for line in output.splitlines():
        if row := ROW.match(line):
            label = CROSSINGS.search(line)
            crossings = tuple(map(float, label.groups())) if label else ()
            found[row[1]].append(Batch(float(row[2]), crossings))
    return found


@dataclass
class Results:
    unit = "µs"
    samples: dict[str, dict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )

    def add(self, row: str, name: str, figure: float) -> None:
        self.samples[row][name].append(figure)

    def figure(self, row: str, name: str) -> float | None:
        """The second best, since the very best may be a rare placement of the cores."""
        ordered = sorted(self.samples[row].get(name, []))
        return ordered[min(1, len(ordered) - 1)] if ordered else None

    def score(self, figure: float) -> float:
        """What a figure counts as in a ratio."""
        return figure

    def cell(self, figure: float) -> str:
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:#.3g}"

    def peers(self, row: str) -> list[str]:
        return [name for name in self.samples[row] if name not in (VERBATIM, *FLOORS)]

    def ratio(self, row: str) -> float | None:
        """The best peer's figure over ours: above 1, Verbatim wins."""
        peers = [
            figure for name in self.peers(row) if (figure := self.figure(row, name)) is not None
        ]
        ours = self.figure(row, VERBATIM)
        if not peers or ours is None or not self.score(ours):
            return None
        return self.score(min(peers)) / self.score(ours)

    def ratios(self) -> dict[str, float]:
        return {row: ratio for row in self.samples if (ratio := self.ratio(row))}


def cause(done: subprocess.CompletedProcess[str]) -> str:
    """Of a run's failure. Open MPI begins its messages with a rule."""
    if done.returncode == 124:  # From timeout(1).
        return "it ran out of time"
    lines = (line for line in done.stderr.splitlines() if re.search(r"\w", line))
    return next(lines, f"exit code {done.returncode}")


def headline(title: str, ratios: dict[str, float]) -> str:
    worst = min(ratios, key=ratios.__getitem__)
    return (
        f"{title}, {len(ratios)} rows: "
        f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
        f"median {statistics.median(ratios.values()):.2f}, worst {ratios[worst]:.2f} ({worst})."
    )


def headlines(title: str, ratios: dict[str, float]) -> str:
    lines = [headline(title, ratios)]
    rest = {row: ratio for row, ratio in ratios.items() if not row.startswith(ARBITRARY)}
    if rest and rest != ratios:
        lines.append(headline(f"Without {ARBITRARY}*", rest))
    return "\n".join(lines)


def table(results: Results) -> str:
    names = list(dict.fromkeys(name for row in results.samples.values() for name in row))
    names.sort(key=lambda name: (name != VERBATIM, name in FLOORS))
    lines = [[f"Row ({results.unit})", *names, "Best peer ÷ Verbatim"]]
    for row in results.samples:
        ratio = results.ratio(row)
        figures = [results.figure(row, name) for name in names]
        cells = ["" if figure is None else results.cell(figure) for figure in figures]
        lines.append([row, *cells, f"{ratio:.2f}" if ratio else ""])
    return markdown(lines)


def markdown(lines: list[list[str]]) -> str:
    widths = [max(len(line[column]) for line in lines) for column in range(len(lines[0]))]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = [lines[0], rule, *lines[1:]]
    padded = [[line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines]
    return "\n".join("| " + " | ".join(line) + " |" for line in padded)


def plot(results: Results, title: str) -> str:
    """An SVG bar for each row's ratio, on a logarithmic axis from the line of a draw."""
    ratios = results.ratios()
    draw, per_doubling, pitch, top = 320, 80, 22, 56
    bottom = top + pitch * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{bottom + 12}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-weight="bold">{title}: best peer ÷ Verbatim</text>',
    ]
    for tick in (0.5, 1, 2, 4, 8, 16, 32):
        x = draw + per_doubling * math.log2(tick)
        parts.append(
            f'<path d="M{x} {top - 6}V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>'
        )
        parts.append(f'<text x="{x}" y="{top - 12}" text-anchor="middle">{tick}×</text>')
    for index, (row, ratio) in enumerate(ratios.items()):
        y = top + pitch * index
        end = draw + per_doubling * min(max(math.log2(ratio), -1.5), 5)
        colour = "#2a7" if ratio >= 1 else "#d54"
        parts += [
            f'<text x="10" y="{y + 13}">{row}</text>',
            f'<path d="M{draw} {y}H{end:.0f}v16H{draw}z" fill="{colour}"/>',
            f'<text x="{max(end, draw) + 5:.0f}" y="{y + 13}">{ratio:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
