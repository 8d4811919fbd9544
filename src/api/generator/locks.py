"""Says which locks an entry point takes once threads run in parallel: see api/locks.h."""

import checks
import ctext
from table import Function, Parameter


def _tags(function: Function) -> list[Parameter]:
    """Those of the messages that it sends or looks for."""
    tags = [p for p in function.parameters if p.kind_name in ("tag", "recvtag")]
    return tags if function.first("dest", "source") else []


def choose_sibling(function: Function) -> list[str]:
    """With two tags, the implementation does so itself."""
    tags, comm = _tags(function), function.first("comm")
    if len(tags) != 1 or not comm:
        return []
    return [f"{comm.name} = vb_handle_for_tag({comm.name}, {tags[0].name});"]


def _of_requests(requests: Parameter) -> str:
    handles = requests.name if requests.is_array or requests.by_address else f"&{requests.name}"
    return f"vb_locks_of_requests({requests.length or 1}, {handles})"


def _of_arguments(function: Function) -> str:
    comm, win, requests = (function.first(*k) for k in (checks.COMMS, ["win"], ["request"]))
    if comm and len(_tags(function)) > 1:
        siblings = (f"vb_handle_for_tag({comm.name}, {tag.name})" for tag in _tags(function))
        return " | ".join(f"vb_locks_of_comm({sibling})" for sibling in siblings)
    if comm:
        return f"vb_locks_of_comm({comm.name})"
    if win:
        return f"vb_locks_of_win({win.name})"
    if function.first("message"):
        return "vb_locks_of_message(message)"
    if requests and requests.direction != "out":
        return _of_requests(requests)
    return "VB_ANY_LOCK"


def needed(function: Function) -> str:
    """A C expression on the caller's arguments. It costs nothing while the lock is biased."""
    if function.option("locks"):
        locks = f"{function.option('locks')}({ctext.arguments(function)})"
    elif "process" in function.flags:
        locks = "VB_PROCESS_LOCK"
    elif "parallel" in function.flags:
        locks = _of_arguments(function)
    else:
        return "VB_ALL_ENDPOINTS"
    return f"vb_is_threaded() ? {locks} : VB_ALL_ENDPOINTS"
