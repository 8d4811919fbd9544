"""Batches on one host, sorted by how far apart the cores were, and compared within that."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from race import results
from race.results import Batch

SAME_WITHIN = 1.8  # Crossings within this factor of a placement's belong to it.
LEAST_SHARE = 0.03  # Of the batches, for a placement to count.
ENOUGH_BATCHES = 10
LONG_MICROSECONDS = 10_000
CORE_ROWS = re.compile(
    r"(latency-(8B|1KiB|64KiB|4MiB)|exchange-(4|256)KiB|burst-8B|reversed-8B|barrier"
    r"|allreduce-(8B|1MiB)|bcast-64KiB|alltoall-1KiB|(vector|struct|halo-3d-y)-128KiB"
    r"|put-flush-8B|fetch-add|accumulate-64KiB)(/malloc|/8-ranks)?"
)


class Medians(results.Results):
    def figure(self, row: str, name: str) -> float | None:
        samples = self.samples[row].get(name)
        return statistics.median(samples) if samples else None


def is_at(batch: Batch, crossing: float) -> bool:
    """A batch without crossings is of a row that is not labelled, and counts in every placement."""
    return all(1 / SAME_WITHIN < own / crossing < SAME_WITHIN for own in batch.crossings)


@dataclass
class Batches:
    all: dict[str, dict[str, list[Batch]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )

    def add(self, row: str, name: str, batches: list[Batch]) -> None:
        self.all[row][name] += batches

    def placements(self) -> dict[str, float]:
        """The two commonest, by name, with their crossings. A real host has one."""
        rest = [b for row in self.all.values() for own in row.values() for b in own if b.crossings]
        least = LEAST_SHARE * len(rest)
        found: list[float] = []
        while rest and len(found) < 2:
            candidates = [batch.crossings[0] for batch in rest[:: len(rest) // 50 + 1]]
            members = max(([b for b in rest if is_at(b, c)] for c in candidates), key=len)
            if len(members) <= least:
                break
            found.append(statistics.median(batch.crossings[0] for batch in members))
            rest = [b for b in rest if not 1 / 2 < b.crossings[0] / found[-1] < 2]
        if len(found) == 2:
            return {"Near": min(found), "Far": max(found)}
        return {"One host": found[0] if found else 0}

    def medians(self, crossing: float | None = None) -> Medians:
        """Of one placement, or of all."""
        found = Medians()
        for row, contestants in self.all.items():
            for name, batches in contestants.items():
                for batch in batches:
                    if not crossing or is_at(batch, crossing):
                        found.add(row, name, batch.microseconds)
        return found

    def trailing(self) -> set[tuple[str, str]]:
        """The long rows in which a peer's best batch takes twice another's median. It runs them
        no more."""
        found = self.medians()
        return {
            (row, name)
            for row, samples in found.samples.items()
            for name in found.peers(row)
            if min(samples[name]) > LONG_MICROSECONDS
            and min(samples[name])
            > 2 * min(statistics.median(samples[p]) for p in found.peers(row))
        }

    def lacking(self) -> set[tuple[str, str]]:
        """The rows and contestants with too few batches in some placement."""
        crossings = self.placements().values()
        return {
            (row, name)
            for row, contestants in self.all.items()
            for name, batches in contestants.items()
            if batches[0].crossings
            and any(sum(is_at(b, c) for b in batches) < ENOUGH_BATCHES for c in crossings)
        } - self.trailing()


def report(batches: Batches) -> str:
    parts = []
    lacking = batches.lacking()
    for title, crossing in batches.placements().items():
        found = batches.medians(crossing)
        if crossing:
            parts.append(f"{title}: a cache line crosses in {crossing:.3f} µs.")
        parts.append(results.table(found))
        if ratios := found.ratios():
            core = {row: ratio for row, ratio in ratios.items() if CORE_ROWS.fullmatch(row)}
            lines = [results.headlines("All", ratios)]
            lines += [results.headline("Core", core)] if core and core != ratios else []
            parts.append("\n".join(lines))
    if lacking:
        names = ", ".join(f"{row} of {name}" for row, name in sorted(lacking))
        parts.append(f"With under {ENOUGH_BATCHES} batches in a placement: {names}.")
    return "\n\n".join(parts)
