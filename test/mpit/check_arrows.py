"""check_arrows.py FILE RANKS all|some: the trace agrees with the logs of random_messages.c.

With `all`, each message whose two calls are in the trace has its arrow. No arrow may be wrong.
"""

import bisect
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

Event = dict[str, Any]
Call = tuple[int, int, int]  # Rank, thread and number.

events: list[Event] = json.loads(Path(sys.argv[1]).read_text())["traceEvents"]

calls: dict[Call, Event] = {}
tracks: dict[tuple[int, int], list[Event]] = defaultdict(list)
counts: Counter[tuple[int, int]] = Counter()
for event in events:
    if event["ph"] == "X":
        track = (event["pid"] - 1, event["tid"])
        event["call"] = (*track, counts[track])
        calls[event["call"]] = event
        counts[track] += event["args"].get("calls", 1)
        tracks[track].append(event)
starts = {track: [event["ts"] for event in tracks[track]] for track in tracks}


def call_around(end: Event) -> Call:
    track = (end["pid"] - 1, end["tid"])
    around = tracks[track][bisect.bisect(starts[track], end["ts"]) - 1]
    assert around["ts"] < end["ts"] < around["ts"] + around["dur"], (end, around)
    call: Call = around["call"]
    return call


def ends(phase: str) -> dict[str, Call]:
    found = [(event["id"], call_around(event)) for event in events if event["ph"] == phase]
    assert len(dict(found)) == len(found), "an id is used twice"
    return dict(found)


tails, heads = ends("s"), ends("f")
drawn = Counter((tails[arrow], heads[arrow]) for arrow in heads if arrow in tails)

# Viewers drop an arrow that leads back in time. Each pair of ranks is on one host.
left_at = {event["id"]: event for event in events if event["ph"] == "s"}
for event in events:
    start = left_at.get(event["id"]) if event["ph"] == "f" else None
    if start and (start["pid"] - 1) // 2 == (event["pid"] - 1) // 2:
        assert start["ts"] < event["ts"], (start, event)

expected: Counter[tuple[Call, Call]] = Counter()
makers = set()
for rank in range(int(sys.argv[2])):
    for line in Path(f"log.{rank}").read_text().splitlines():
        words = line.split()
        maker = words.pop(5)
        sender, its_thread, send, thread, wait, made_by, source, tag, size = map(int, words)
        tail, head = (sender, its_thread, send), (rank, thread, wait)
        if head not in calls:
            continue
        makers.add(maker)
        wanted = {"call": maker, "source": source, "receive tag": tag, "receive bytes": size}
        if (rank, thread, made_by) in calls:
            wanted["request"] = calls[rank, thread, made_by]["args"]["request"]
        shown = calls[head]["args"]["waited for"]
        assert any(wanted.items() <= each.items() for each in shown), (wanted, calls[head])
        if tail in calls:
            expected[tail, head] += 1

assert not drawn - expected, f"wrong arrows: {drawn - expected}"
if sys.argv[3] == "all":
    assert not expected - drawn, f"missing arrows: {expected - drawn}"
print(f"{sum(drawn.values())} of {sum(expected.values())} arrows, into", *sorted(makers))
