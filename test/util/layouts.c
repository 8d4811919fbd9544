// The site's file is found from a command or a library in any layout, in place or moved.
//
// build: unit
// run: on=host
#include "support/check.h"
#include "util/installation.h"
#include <sys/stat.h>

static void check_file(struct vb_layout layout, const char *folder, const char *expected)
{
    char *prefix = vb_layout_prefix(&layout, folder), *path = vb_layout_file(&layout, prefix, "f");
    CHECK_TEXT(path, expected);
    free(path);
    free(prefix);
}

int main(void)
{
    struct vb_layout usr = {"/usr", "/usr/bin", "/usr/lib/arch", "/usr/etc"};
    check_file(usr, "/usr/bin", "/etc/f");
    check_file(usr, "/usr/lib/arch", "/etc/f");
    check_file(usr, "/usr/lib/arch/verbatim/mpich", "/etc/f");
    check_file(usr, "/moved/lib/arch", "/moved/etc/f");
    check_file(usr, "/build/lib", "/build/etc/f");
    check_file(usr, "/build/lib/verbatim/mpich", "/build/etc/f");

    struct vb_layout opt = {"/opt/v", "/opt/v/bin", "/opt/v/lib64", "/opt/v/share/conf"};
    check_file(opt, "/opt/v/lib64", "/opt/v/share/conf/f");
    check_file(opt, "/a b/bin", "/a b/share/conf/f");
    opt.sysconfdir = "/opt/vetc";
    check_file(opt, "/moved/lib64", "/opt/vetc/f");
    check_file((struct vb_layout){"/", "/bin", "/lib", "/etc"}, "/lib", "/etc/f");

    // A library that was installed outside the prefix.
    CHECK_EQ(mkdir("elsewhere", 0700), 0);
    char *libdir = realpath("elsewhere", NULL);
    check_file((struct vb_layout){"/opt/v", "/opt/v/bin", libdir, "/opt/v/etc"}, libdir,
               "/opt/v/etc/f");
    free(libdir);
    return 0;
}
