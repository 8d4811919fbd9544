// What the loader, mpirun and the library agree on. The loader is an auditor of ld.so (see
// rtld-audit(7)) that gives a process Verbatim in place of the MPI library that it asks for.
#pragma once

// Below the folder of libraries.
#define VB_LOADER_FILE "/verbatim/loader.so"

// Holds the value of --abi.
#define VB_LOADER_ABI_VARIABLE "MPIRUN_ABI"

// Before the names LD_AUDIT and LD_PRELOAD: their values before an MPI program was restarted
// without the loader. The library puts them back, for the programs that this one starts.
#define VB_LOADER_SAVED "MPIRUN_SAVED_"

// In GLIBC_TUNABLES: spare bytes of static thread-local storage (TLS), and their default.
#define VB_LOADER_TLS_TUNABLE "glibc.rtld.optional_static_tls="
#define VB_LOADER_DEFAULT_TLS 512

// Holds the TLS of most programs' libraries, and takes little from a thread's stack.
#define VB_LOADER_TLS_ROOM 4096
