"""The kinds of parameter: their C types, and how each is checked.

In the C fragments, {v} is the caller's value, {name} the parameter's name in quotes, and {comm},
{win}, {root}, {op} and {datatype} are those arguments of the same call.
"""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Handle:
    """What the kinds that take one type of handle have in common."""

    name: str  # As in `struct vb_NAME`.
    null: str
    to_handle: str = "vb_object_handle((struct vb_object *){v})"
    stays_handle: bool = False  # In arrays, and where the implementation may change it.


@dataclass(frozen=True)
class Kind:
    c: str  # The C type of one value.
    large: str = ""  # The same in the large-count twin, if it differs.
    is_pointer: bool = False  # The C type serves every direction, and is const for `in`.
    handle: Handle | None = None
    valid: str = ""  # True of a good value. Hot entry points have only this.
    error: str = "MPI_ERR_ARG"
    expected: str = ""  # With it, `valid` is the whole check.
    check: str = ""  # Otherwise this is. For a handle it gives the object.
    quick: str = ""  # The object behind a usual good handle, or NULL.
    family: str = ""  # Matches the names of the constants that are values of this kind.

    @property
    def inner(self) -> str:
        """The type that implementations see."""
        if self.handle:
            return f"struct vb_{self.handle.name} *"
        return "int64_t" if self.large or self.c == "MPI_Count" else self.c


def _not_negative(c: str, large: str = "", error: str = "MPI_ERR_ARG") -> Kind:
    return Kind(c, large, valid="{v} >= 0", error=error, expected="0 or more")


def _one_of(*names: str, error: str = "MPI_ERR_ARG") -> Kind:
    valid = "(" + " || ".join(f"{{v}} == {name}" for name in names) + ")"
    return Kind(
        "int", valid=valid, error=error, expected=" or ".join(names), family="|".join(names)
    )


def _handle(name: str, c: str = "", stays_handle: bool = False) -> Kind:
    c = c or name.capitalize()
    handle = Handle(name, f"MPI_{c.upper()}_NULL", stays_handle=stays_handle)
    if name in ("type", "op"):
        handle = replace(handle, to_handle=f"vb_{name}_handle({{v}})")
    check = f"vb_check_{name}(&call, {{name}}, {{v}})"
    quick = f"vb_object_of({{v}}, VB_KIND_{name.upper()})"
    return Kind(f"MPI_{c}", handle=handle, check=check, quick=quick)


def _variant(base: Kind, check: str, quick: str = "", more: str = "") -> Kind:
    return replace(base, check=f"vb_check_{check}(&call, {{name}}, {{v}}{more})", quick=quick)


def _rank(check: str, within: str, valid: str) -> Kind:
    return Kind(
        "int",
        valid=valid,
        check=f"vb_check_{check}(&call, {{name}}, {{v}}, {within})",
        family="MPI_(PROC_NULL|ANY_SOURCE|ROOT)",
    )


_IN_REMOTE = "(unsigned){v} < (unsigned){comm}->remote_size"
_ADDRESS = "(uintptr_t){v} > (uintptr_t)MPI_IN_PLACE"
_COMM = replace(_handle("comm"), quick="vb_comm_of({v})")
_TYPE = _handle("type", "Datatype")
_OP = _handle("op")

NUMBERS = {
    "int": Kind("int"),
    "logical": Kind("int"),
    "index": Kind("int"),  # Counts from 1 in Fortran.
    "range": Kind("int"),  # First, last and stride.
    "natural": _not_negative("int"),
    "items": _not_negative("int", error="MPI_ERR_COUNT"),
    "count": _not_negative("int", "MPI_Count", "MPI_ERR_COUNT"),
    "size": _not_negative("int", "MPI_Count"),
    "wide": Kind("int", "MPI_Count"),
    "displacement": Kind("int", "MPI_Aint"),
    "extent": Kind("MPI_Aint", "MPI_Count"),
    "aint": Kind("MPI_Aint"),
    "window_size": _not_negative("MPI_Aint", error="MPI_ERR_SIZE"),
    "target_disp": _not_negative("MPI_Aint", error="MPI_ERR_DISP"),
    "offset": Kind("MPI_Offset"),
    "large": Kind("MPI_Count"),
    "large_count": _not_negative("MPI_Count", error="MPI_ERR_COUNT"),
    "double": Kind("double"),
    "argc": Kind("int"),
}

ENVELOPES = {
    "rank": Kind("int", family="MPI_(PROC_NULL|ANY_SOURCE|ROOT)"),
    "dest": _rank("dest", "{comm}", _IN_REMOTE),
    "source": _rank("source", "{comm}", f"({_IN_REMOTE} || {{v}} == MPI_ANY_SOURCE)"),
    "root": _rank("root", "{comm}", f"{_IN_REMOTE} && !{{comm}}->is_inter"),
    "target": _rank("target", "{win}", "(unsigned){v} < (unsigned){win}->size"),
    "tag": Kind("int", valid="{v} >= 0", check="vb_check_tag(&call, {name}, {v}, false)"),
    "recvtag": Kind(
        "int",
        valid="vb_is_receive_tag({comm}, {v})",
        check="vb_check_receive_tag(&call, {name}, {v}, {comm})",
        family="MPI_ANY_TAG",
    ),
    "status_tag": Kind("int", family="MPI_ANY_TAG"),
}

CONSTANTS = {
    "amode": Kind("int", family="MPI_MODE_(?!NO).*"),
    "assert": Kind("int", family="MPI_MODE_NO.*"),
    "binding": Kind("int", family="MPI_T_BIND_.*"),
    "cb_safety": Kind("MPI_T_cb_safety", family="MPI_T_CB_.*"),
    "combiner": Kind("int", family="MPI_COMBINER_.*"),
    "comparison": Kind("int", family="MPI_(IDENT|CONGRUENT|SIMILAR|UNEQUAL)"),
    "darg": Kind("int", family="MPI_DISTRIBUTE_DFLT_DARG"),
    "distribution": Kind("int", family="MPI_DISTRIBUTE_(NONE|BLOCK|CYCLIC)"),
    "errorcode": Kind("int", family="MPIX?_(T_)?ERR_(?!LASTCODE).*"),
    "keyval": Kind(
        "int",
        family="MPI_(KEYVAL_INVALID|TAG_UB|HOST|IO|WTIME_IS_GLOBAL|APPNUM|"
        "LASTUSEDCODE|UNIVERSE_SIZE|WIN_(BASE|SIZE|DISP_UNIT|CREATE_FLAVOR|MODEL))",
    ),
    "lock_type": _one_of("MPI_LOCK_EXCLUSIVE", "MPI_LOCK_SHARED", error="MPI_ERR_LOCKTYPE"),
    "order": _one_of("MPI_ORDER_C", "MPI_ORDER_FORTRAN"),
    "ordering": Kind("MPI_T_source_order", family="MPI_T_SOURCE_.*"),
    "scope": Kind("int", family="MPI_T_SCOPE_.*"),
    "split_type": Kind("int", family="MPI_COMM_TYPE_.*"),
    "thread_level": Kind("int", family="MPI_THREAD_.*"),
    "topology": Kind("int", family="MPI_(CART|GRAPH|DIST_GRAPH)"),
    "typeclass": Kind("int", family="MPI_TYPECLASS_.*"),
    "var_class": Kind("int", family="MPI_T_PVAR_CLASS_.*"),
    "verbosity": Kind("int", family="MPI_T_VERBOSITY_.*"),
    "whence": _one_of("MPI_SEEK_SET", "MPI_SEEK_CUR", "MPI_SEEK_END"),
}

HANDLES = {
    "comm": _COMM,
    "intracomm": _variant(_COMM, "intracomm"),
    "neighborhood": _variant(_COMM, "neighborhood"),
    "type": _TYPE,
    "datatype": _variant(_TYPE, "datatype", "vb_quick_datatype({v})"),
    "op": _OP,
    "reduction": _variant(_OP, "reduction", "vb_quick_reduction({v}, {datatype})", ", {datatype}"),
    "accumulation": _variant(
        _OP, "accumulation", "vb_quick_accumulation({v}, {datatype})", ", {datatype}, {count}"
    ),
    "errhandler": _handle("errhandler"),
    "handler": _variant(_handle("errhandler"), "handler"),
    "file": _handle("file"),
    "group": _handle("group"),
    "info": _handle("info"),
    "message": _handle("message", stays_handle=True),
    "request": _handle("request", stays_handle=True),
    "session": _handle("session"),
    "win": _handle("win"),
}

# Each describes data together with the next count and the next datatype among the parameters.
BUFFERS = {
    "buffer": Kind("void *", is_pointer=True, valid=_ADDRESS),
    "place": Kind(
        "void *", is_pointer=True, valid=f"({_ADDRESS} || ({{v}} && !{{comm}}->is_inter))"
    ),
    "root_place": Kind("void *", is_pointer=True, valid=_ADDRESS),
}

# Pointers that must not be NULL, unless they are marked optional.
POINTERS = {
    "string": Kind("char *", is_pointer=True),
    "status": Kind("MPI_Status *", is_pointer=True),
    "f08_status": Kind("MPI_F08_status *", is_pointer=True),
    "strings": Kind("char **"),
    "argvs": Kind("char ***"),
    "argv": Kind("char **"),
}

# Pointers that are checked only where they receive a result.
OPAQUE = {
    "pointer": Kind("void *"),  # Really a `void **`, as are the next three when they are `out`.
    "attribute": Kind("void *"),
    "old_attribute": Kind("void *"),  # A plain INTEGER in Fortran.
    "boolean": Kind("void *"),
}

UNCHECKED = {
    "address": Kind("void *", is_pointer=True),
    "weights": Kind("int *", is_pointer=True),
    "extra_state": Kind("void *"),
    "old_state": Kind("void *"),  # A plain INTEGER in Fortran.
    "any_handle": Kind("void *"),
    "cvar": Kind("MPI_T_cvar_handle"),
    "pvar": Kind("MPI_T_pvar_handle"),
    "pvar_session": Kind("MPI_T_pvar_session"),
    "enumtype": Kind("MPI_T_enum"),
    "event_instance": Kind("MPI_T_event_instance"),
    "event_registration": Kind("MPI_T_event_registration"),
}

KINDS = NUMBERS | ENVELOPES | CONSTANTS | HANDLES | BUFFERS | POINTERS | OPAQUE | UNCHECKED

# When the parameters in braces after this word count.
CONDITIONS = {
    "root": "vb_is_root({comm}, {root})",
    "leaf": "vb_is_leaf({comm}, {root})",
    "party": "{root} != MPI_PROC_NULL",
    "operand": "{op_handle} != MPI_NO_OP",
    "inward": "{comm}->topology->source_count > 0",
    "outward": "{comm}->topology->destination_count > 0",
}

# Lengths of arrays that the communicator gives.
LENGTHS = {
    "peers": "{comm}->remote_size",
    "members": "{comm}->size",
    "inward": "{comm}->topology->source_count",
    "outward": "{comm}->topology->destination_count",
}


def is_callback(name: str) -> bool:
    """A callback's kind is the name of its type, without MPI_."""
    return name[0].isupper()


def find(name: str) -> Kind:
    return Kind(f"MPI_{name} *") if is_callback(name) else KINDS[name]
