"""pmi2_launcher.py MAP PROGRAM HOST...: starts a rank for each HOST, and serves them PMI-2.

All run here, and are told their host as Slurm tells it. MAP is the answer to a request for
PMI_process_mapping: "absent", "refused", or its text. Values show only after a fence.

A request for the key in $HELD_KEY is answered only once there is a file "answer". Unless that is
empty, it holds the value to give instead, or "absent".
"""

import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

LONGEST_VALUE = 1023

host_map, program, *hosts = sys.argv[1:]
pending: dict[str, str] = {}
store: dict[str, str] = {}
fences_passed = 0


def pass_fence() -> None:
    global fences_passed
    store.update(pending)
    fences_passed += 1


fence = threading.Barrier(len(hosts), pass_fence)


def await_fence() -> None:
    """A rank that has passed the fence may end, and break it, before the others have woken."""
    before = fences_passed
    try:
        fence.wait()
    except threading.BrokenBarrierError:
        if fences_passed == before:
            raise


def lookup(value: "str | None") -> str:
    return "rc=0;found=FALSE;" if value is None else f"rc=0;found=TRUE;value={value};"


def held_value(key: str) -> "str | None":
    while not Path("answer").exists():
        time.sleep(0.01)
    value = Path("answer").read_text().strip() or store[key]
    return None if value == "absent" else value


def answer(rank: int, request: dict[str, str]) -> str:
    command, key = request["cmd"], request.get("key", "")
    if command == "fullinit":
        return f"rc=0;pmi-version=2;pmi-subversion=0;rank={rank};size={len(hosts)};appnum=0;"
    if command == "job-getid":
        return f"rc=0;jobid={os.getpid()};"
    if command == "info-getjobattr" and host_map == "refused":
        return "rc=1;"
    if command == "info-getjobattr":
        return lookup(host_map if key == "PMI_process_mapping" and host_map != "absent" else None)
    if command == "kvs-get":
        return lookup(held_value(key) if key == os.getenv("HELD_KEY") else store.get(key))
    if command == "kvs-put":
        pending[key] = request["value"][:LONGEST_VALUE]
    if command == "kvs-fence":
        await_fence()
    return "rc=0;"


def serve(rank: int, connection: socket.socket) -> None:
    try:
        reader = connection.makefile("rb")
        reader.readline()
        connection.sendall(b"cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n")
        while length := reader.read(6):
            fields = reader.read(int(length)).decode().split(";")[:-1]
            request = dict(field.split("=", 1) for field in fields)
            reply = f"cmd={request['cmd']}-response;{answer(rank, request)}"
            message = f"{len(reply):<6}{reply}".encode()
            if request.get("key", "") == os.getenv("HELD_KEY"):  # It comes in pieces.
                for piece in message[:2], message[2:20]:
                    connection.sendall(piece)
                    time.sleep(0.02)
                message = message[20:]
            connection.sendall(message)
            if request["cmd"] == "finalize":
                return
        fence.abort()
    except threading.BrokenBarrierError:
        connection.shutdown(socket.SHUT_RDWR)


def start(rank: int, host: str) -> "subprocess.Popen[bytes]":
    ours, theirs = socket.socketpair()
    threading.Thread(target=serve, args=(rank, ours), daemon=True).start()
    with theirs:
        variables = {"PMI_FD": str(theirs.fileno()), "SLURMD_NODENAME": f"pretend-{host}"}
        return subprocess.Popen([program], env=os.environ | variables, pass_fds=[theirs.fileno()])


ranks = [start(rank, host) for rank, host in enumerate(hosts)]
sys.exit(max(abs(process.wait()) for process in ranks))
