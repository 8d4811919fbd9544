#include "tools/mpirun/output_options.h"
#include "boot/wire.h"
#include "tools/mpirun/usage.h"
#include "tools/mpirun/words.h"
#include "util/memory.h"
#include <string.h>
#include <unistd.h>

struct output_options output_options;

static const char *checked(const char *pattern, bool is_file)
{
    for (const char *next = pattern; (next = strchr(next, '%')); next += 2)
        if (!next[1] || !strchr(is_file ? "rgph%" : "rgpht%", next[1]))
            usage_refuse(pattern, is_file ? "%r, %g, %p, %h or %% at each percent sign"
                                          : "%r, %g, %p, %h, %t or %% at each percent sign");
    if (is_file && !*pattern)
        usage_refuse(pattern, "a file's name");
    return pattern;
}

void output_take_prefix(char **values)
{
    output_options.prefix_pattern = checked(values[0], false);
}

static void take_pattern(int fd, const char *pattern)
{
    output_options.file_patterns[fd] = checked(pattern, true);
    output_options.is_only_in_file[fd] = true;
}

void output_take_out_pattern(char **values)
{
    take_pattern(STDOUT_FILENO, values[0]);
}

void output_take_error_pattern(char **values)
{
    take_pattern(STDERR_FILENO, values[0]);
}

// NAME:QUALIFIER..., for the files that Open MPI would make.
static void take_files(const char *text, bool is_directory)
{
    char *rest = vb_format("%s", text), *name = strsep(&rest, ":");
    bool has_job = true, is_only_in_file = false;
    for (const char *word; (word = strsep(&rest, ":,"));) {
        if (!is_word(word, "nocopy copy nojobid raw"))
            usage_refuse(word, "nocopy, copy, nojobid or raw after the colon");
        is_only_in_file |= is_word(word, "nocopy");
        has_job &= !is_word(word, "nojobid");
    }
    if (!*name)
        usage_refuse(text, is_directory ? "a directory's name" : "a file's name");
    struct vb_bytes stem = {0};
    for (const char *next = name; *next; next++)
        vb_bytes_append(&stem, *next == '%' ? "%%" : next, *next == '%' ? 2 : 1);
    vb_bytes_print(&stem, is_directory ? "%s/rank.%%R/std" : "%s.%%R.",
                   !has_job       ? ""
                   : is_directory ? "/%G"
                                  : ".%G");
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        output_options.file_patterns[fd] =
            vb_format("%s%s", vb_bytes_text(&stem), fd == STDOUT_FILENO ? "out" : "err");
        output_options.is_only_in_file[fd] = is_only_in_file;
    }
    vb_bytes_free(&stem);
    free(name);
}

void output_take_directory(char **values)
{
    take_files(values[0], true);
}

// Its qualifiers follow the last directive, and concern the files.
void output_take_directives(char **values)
{
    char *rest = vb_format("%s", values[0]), *directives = strsep(&rest, ":");
    for (const char *word, *name; (word = strsep(&directives, ","));) {
        if ((name = after_prefix(word, "dir=") ?: after_prefix(word, "directory=")))
            take_files(rest ? vb_format("%s:%s", name, rest) : name, true);
        else if ((name = after_prefix(word, "file=") ?: after_prefix(word, "filename=")))
            take_files(rest ? vb_format("%s:%s", name, rest) : name, false);
        else if (is_word(word, "tag tag-detailed tag-fullname rank"))
            output_options.has_tags = true;
        else if (is_word(word, "timestamp"))
            output_options.has_times = true;
        else if (is_word(word, "merge merge-stderr-to-stdout"))
            output_options.merges_errors = true;
        else if (*word)
            usage_refuse(word, "tag, timestamp, merge, dir=DIR or file=NAME");
    }
}
