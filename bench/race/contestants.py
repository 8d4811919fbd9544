"""The MPIs in a race: how each is found, compiled for and started."""

import os
import re
import shutil
import subprocess
import zlib
from dataclasses import dataclass, field
from pathlib import Path

VERBATIM = "Verbatim"

OPEN_MPI_ON_UCX = [
    *("--mca", "pml", "ucx", "--mca", "osc", "ucx"),
    *("--mca", "opal_common_ucx_tls", "any", "--mca", "opal_common_ucx_devices", "any"),
]
UCX_ON_TCP = {"UCX_TLS": "tcp,self"}
OFI_ON_TCP = {"FI_PROVIDER": "tcp"}


@dataclass(frozen=True)
class Network:
    """What all contestants are held to."""

    transport: str  # As VERBATIM_TRANSPORT names it.
    device: str = ""  # For verbs, as UCX names it.


@dataclass
class Contestant:
    name: str
    compiler: list[str]
    launcher: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    # Launcher flags for when ranks have a core each, and for when they do not.
    binding_flags: list[str] = field(default_factory=list)
    oversubscribe_flags: list[str] = field(default_factory=list)
    host_flag: str = "-hosts"
    wrapper: list[str] = field(default_factory=list)  # Starts each rank's program.

    def program(self, folder: Path, source: Path) -> Path:
        """One for all the variants of an installation."""
        return folder / f"{source.stem}-{zlib.crc32(self.launcher[0].encode()):x}"

    def compile(self, source: Path, folder: Path, flags: list[str]) -> None:
        program = self.program(folder, source)
        if program.exists():
            return
        command = [*self.compiler, *flags, str(source), "-o", str(program), *self.libraries, "-lm"]
        # The wrappers of conda-forge name a compiler of their own.
        environment = {**os.environ, "MPICH_CC": "cc", "OMPI_CC": "cc"}
        if subprocess.run(command, env=environment).returncode != 0:
            raise SystemExit(
                f"compare: {self.name} cannot compile {source.name}. Install its headers, "
                "or name the prefixes of the MPIs to compare with."
            )

    def command(self, ranks: int, hosts: str | None) -> list[str]:
        if hosts:
            place = [*self.binding_flags, self.host_flag, hosts, "-n", str(ranks)]
            # Not every launcher passes its environment on to another host.
            variables = [f"{name}={value}" for name, value in self.environment.items()]
            return [*self.launcher, *place, "env", *variables, *self.wrapper]
        fits = ranks <= len(os.sched_getaffinity(0))
        return [
            *self.launcher,
            *(self.binding_flags if fits else self.oversubscribe_flags),
            "-n",
            str(ranks),
        ]


def verbatim(name: str, build: Path, network: Network | None) -> Contestant:
    environment = {"VERBATIM_TRANSPORT": network.transport} if network else {}
    return Contestant(name, [f"{build}/bin/mpicc"], [f"{build}/bin/mpirun"], environment)


def _ucx_on_verbs(network: Network) -> dict[str, str]:
    return {"UCX_TLS": "rc_verbs,ud_verbs,self", "UCX_NET_DEVICES": network.device}


def _open_mpi(compiler: str, launcher: str, network: Network | None) -> list[Contestant]:
    def variant(name: str, flags: list[str], environment: dict[str, str]) -> Contestant:
        return Contestant(
            name,
            [compiler],
            [launcher, "--allow-run-as-root", "--prefix", str(Path(launcher).parents[1]), *flags],
            environment,
            oversubscribe_flags=["--oversubscribe"],
            host_flag="--host",
        )

    ob1 = ["--mca", "pml", "ob1"]
    if not network:
        return [variant("Open MPI", ob1, {}), variant("Open MPI/UCX", OPEN_MPI_ON_UCX, {})]
    if network.transport == "ib":
        return [variant("Open MPI/UCX", OPEN_MPI_ON_UCX, _ucx_on_verbs(network))]
    on_btl = ["--mca", "btl", "tcp,self", "--mca", "osc", "rdma"]
    # It leaves out libfabric's TCP unless asked, and has no windows over it.
    on_ofi = [
        *("--mca", "pml", "cm", "--mca", "mtl", "ofi", *on_btl),
        *("--mca", "opal_common_ofi_provider_include", "tcp"),
    ]
    # Each of its two I/O components wins some rows.
    romio = {"OMPI_MCA_io": "^ompio"}
    return [
        variant("Open MPI", [*ob1, *on_btl], {}),
        variant("Open MPI/UCX", OPEN_MPI_ON_UCX, UCX_ON_TCP | romio),
        variant("Open MPI/OFI", on_ofi, OFI_ON_TCP | romio),
    ]


def _hydra(name: str, compiler: str, launcher: str, environment: dict[str, str]) -> Contestant:
    rpath = f"-Wl,-rpath,{Path(compiler).parent.parent}/lib"
    return Contestant(name, [compiler], [launcher], environment, [rpath], ["-bind-to", "core"])


def _mpich_on(network: Network, compiler: str, launcher: str) -> list[Contestant]:
    if network.transport == "ib":
        modules = {"ucx": _ucx_on_verbs(network)}
    else:
        modules = {"ofi": OFI_ON_TCP, "ucx": UCX_ON_TCP}
    device = re.search(r"Device:.*", _mpich_version(launcher))
    return [
        _hydra(
            f"MPICH/{module.upper()}",
            compiler,
            launcher,
            {**variables, "MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": module},
        )
        for module, variables in modules.items()
        if not device or module in device[0]
    ]


def _intel(launcher: str, compiler: str | None, headers: Path | None) -> list[Contestant]:
    """Its runtime package has no compiler wrapper, but MPICH's header has the same ABI."""
    library = Path(launcher).parent.parent / "lib"
    environment = {"I_MPI_FABRICS": "shm", "I_MPI_ROOT": str(library.parent)}
    if compiler:
        return [Contestant("Intel MPI", [compiler], [launcher], environment)]
    if not headers:
        print("Intel MPI is left out: it has no mpicc, and there is no MPICH to lend a header.")
        return []
    libraries = [f"-L{library}", f"-Wl,-rpath,{library}", "-lmpi"]
    return [Contestant("Intel MPI", ["cc", f"-I{headers}"], [launcher], environment, libraries)]


def _commands(prefixes: list[Path]) -> list[tuple[str | None, str]]:
    """Each installation's mpicc and mpiexec; with no prefix, those of Debian's packages."""
    found = [
        (shutil.which(f"{prefix}/bin/mpicc"), shutil.which(f"{prefix}/bin/mpiexec"))
        for prefix in prefixes
    ] or [
        (shutil.which(f"mpicc.{name}"), shutil.which(f"mpiexec.{name}"))
        for name in ("mpich", "openmpi")
    ]
    for prefix, (_, launcher) in zip(prefixes, found, strict=False):
        if not launcher:
            raise SystemExit(f"compare: {prefix} has no bin/mpiexec. Name an MPI's prefix.")
    return [(compiler, launcher) for compiler, launcher in found if launcher]


def _mpich_version(launcher: str) -> str:
    tool = Path(launcher).parent / "mpichversion"
    return subprocess.run([tool], capture_output=True, text=True).stdout if tool.exists() else ""


def _family(launcher: str) -> str:
    version = subprocess.run([launcher, "--version"], capture_output=True, text=True).stdout
    if VERBATIM in version:
        return VERBATIM
    if "Intel" in version:
        return "Intel MPI"
    if "HYDRA" not in version:
        return "Open MPI"
    return "MVAPICH" if "MVAPICH" in _mpich_version(launcher) else "MPICH"


def peers(prefixes: list[Path], network: Network | None) -> list[Contestant]:
    """With a `network`, only those that are known to be held to it."""
    installed = [
        (_family(launcher), compiler, launcher) for compiler, launcher in _commands(prefixes)
    ]
    mpich = next((compiler for family, compiler, _ in installed if family == "MPICH"), None)
    headers = Path(mpich).parent.parent / "include" if mpich else None
    found: list[Contestant] = []
    for family, compiler, launcher in installed:
        if family == VERBATIM:
            build = Path(launcher).parent.parent
            found.append(verbatim(str(build), build, network))
        elif family == "Intel MPI" and not network:
            found += _intel(launcher, compiler, headers)
        elif family == "Open MPI" and compiler:
            found += _open_mpi(compiler, launcher, network)
        elif family == "MPICH" and compiler and network:
            found += _mpich_on(network, compiler, launcher)
        elif compiler and not network:
            found.append(_hydra(family, compiler, launcher, {}))
    return found
