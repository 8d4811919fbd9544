// Redirects the loaded objects' calls of a function to a hook, for as long as the process lasts.
// Defining the function here instead would do nothing wherever the C library comes first in the
// search order, as it does under dlopen().
#pragma once

#include "util/compiler.h"

struct vb_import {
    const char *name;
    void *real, *hook; // Without `real`, it is left alone.
    // A program at a fixed address that takes a function's address makes a stub of its own stand
    // for it everywhere. That is redirected only if it is given here, and not as `real`.
    void *stub;
};

enum vb_redirection {
    VB_REDIRECTED,
    VB_REDIRECTED_BUT_FOR_LOADING, // Another thread has yet to relocate some object.
    VB_NOT_REDIRECTED              // With vb_failure(). Some calls may have been.
};

// In the objects that are loaded now. `see`, unless NULL, gets the name of everything they import.
enum vb_redirection vb_imports_redirect(const struct vb_import *imports, size_t count,
                                        void (*see)(const char *name));

// Changes the symbol where `real` is defined, so that the loader and dlsym() find the hook from
// now on.
bool vb_export_redirect(const struct vb_import *import);

// How many objects have been loaded and unloaded so far. It makes no system call.
struct vb_loads {
    uint64_t added, removed;
} vb_loads(void);
