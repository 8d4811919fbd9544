#include "util/sysfs.h"
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct vb_sysfs_line vb_sysfs_read(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    struct vb_sysfs_line line = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return line;
    if (fgets(line.text, sizeof line.text, file))
        line.text[strcspn(line.text, "\n")] = '\0';
    fclose(file);
    return line;
}
