// Where this copy of Verbatim lies now: it may have been moved, or run in its build tree. The
// caller frees each text.
#pragma once

char *vb_installation_prefix(void);

// The path of a file in its folder of configuration, which is PREFIX/etc unless configure was given
// another, and /etc for a prefix of /usr.
char *vb_installation_file(const char *name);

// The path of a file in the folder of its libraries.
char *vb_installation_library_file(const char *name);

struct vb_layout {
    const char *prefix, *bindir, *libdir, *sysconfdir;
};

// The same for any layout, given the folder of a command or a library of ours, or the prefix.
char *vb_layout_prefix(const struct vb_layout *layout, const char *folder);
char *vb_layout_file(const struct vb_layout *layout, const char *prefix, const char *name);
