#include "tools/mpirun/text_file.h"
#include "boot/wire.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_FILE = 64 * VB_MIB };

void text_file_tidy(char *line, const char *signs)
{
    char *kept = line;
    for (const char *next = line; *next && *next != '#'; next++) {
        const char *after = next + strspn(next, SPACE);
        if (after != next &&
            ((*after && strchr(signs, *after)) || (kept > line && strchr(signs, kept[-1]))))
            next = after - 1;
        else
            *kept++ = *next;
    }
    *kept = '\0';
}

static void blank_out(char *line, const char *character)
{
    for (char *at = line; (at = strstr(at, character));)
        memset(at, ' ', strlen(character));
}

static bool read_lines(const char *text, const char *file_name, line_reader *read_line, void *state)
{
    bool good = true;
    for (int number = 1; good && *text; number++) {
        size_t length = strcspn(text, "\r\n");
        char *line = vb_format("%.*s", (int)length, text);
        char *where = vb_format("%s, line %d", file_name, number);
        blank_out(line, "\ufeff"); // A byte order mark, on any line of files that were joined.
        blank_out(line, "\u00a0"); // A no-break space, pasted from a web page.
        good = read_line(state, line, where) || vb_fail(false, "%s: %s", where, vb_failure());
        free(where);
        free(line);
        text += length;
        text += *text == '\r';
        text += *text == '\n';
    }
    return good;
}

bool text_file_read(const char *path, line_reader *read_line, void *state)
{
    struct vb_bytes text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int64_t size = fd;
    while (fd >= 0 && vb_bytes_size(&text) < LONGEST_FILE && (size = vb_bytes_read(&text, fd)) > 0)
        continue;
    bool good = size >= 0 || vb_fail(false, "cannot read %s: %s", path, strerror(errno));
    if (good && (size > 0 || strlen(vb_bytes_text(&text)) != vb_bytes_size(&text)))
        good = vb_fail(false, "%s is not plain text under 64 MiB; save it as UTF-8", path);
    good = good && read_lines(vb_bytes_text(&text), path, read_line, state);
    if (fd >= 0)
        close(fd);
    vb_bytes_free(&text);
    return good;
}
