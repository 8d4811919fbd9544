"""describe_trace.py FILE: a line for each rank, on how the trace of endless.c ends."""

import json
import sys
from pathlib import Path

events = json.loads(Path(sys.argv[1]).read_text())["traceEvents"]
tails = {event["id"] for event in events if event["ph"] == "s"}

for pid in sorted({event["pid"] for event in events}):
    own = [event for event in events if event["pid"] == pid]
    arrows = sum(event["ph"] == "f" and event["id"] in tails for event in own)
    words = [f"rank {pid - 1}: {arrows} arrows"]
    ends = [event for event in own if event["ph"] == "i"]
    for call in (event for event in own if event.get("args", {}).get("unfinished")):
        assert abs(call["ts"] + call["dur"] - ends[0]["ts"]) < 500_000, (call, ends)
        words.append(f"in {call['name']}")
        for awaited in call["args"].get("waited for", []):
            if awaited.get("unfinished"):
                words.append("for {call} from {source} with tag {receive tag}".format_map(awaited))
    print(*words, *(end["name"] for end in ends), sep=", ")
