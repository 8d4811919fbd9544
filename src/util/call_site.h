// The places in the program from which it calls MPI. The library only names them; a separate
// program reads the debug information (util/stack_tool.h).
#pragma once

#include "util/compiler.h"
#include <limits.h>

// The return address of this thread's MPI call, in any ABI or language; or 0. It unwinds the stack,
// which takes a microsecond or two.
uintptr_t vb_call_site(void);

// The same, and at once if an entry point's own return address is in the program.
uintptr_t vb_call_site_at(const void *return_address);

// For those who need the site of every call. The frames between a function of ours and the program
// have fixed sizes, so a path tells where their return addresses are. Zeroed, it tells nothing.
struct vb_call_path {
    int length;
    struct vb_path_frame {
        intptr_t offset; // In words from `base`, which is that function's frame address.
        uintptr_t address;
    } frames[12];
};

// The first unwinds. The second gives 0 if the call came another way; and if it came a longer way,
// an address within MPI.
uintptr_t vb_call_site_learn(struct vb_call_path *path, const void *base);
uintptr_t vb_call_site_recall(const struct vb_call_path *path, const void *base);

// A token for a text: the file and the offset there, between two marks. It is the same in all
// processes, and has no line break.
struct vb_site_name {
    char text[PATH_MAX + 32];
} vb_site_name(uintptr_t site);

#define VB_SITE_BEGIN "\x02"
#define VB_SITE_END "\x03"

// A copy with each token as "solve at main.c:12", or as near to that as the file allows. It runs
// the other program, for up to some seconds.
char *vb_sites_resolve(const char *text);

// Whether code in a file of this name is MPI's own, or a profiling tool's such as libmpiP.
bool vb_is_mpi_library(const char *path);
