#include "tools/mpirun/rankfile.h"
#include "tools/mpirun/host_list.h"
#include "tools/mpirun/text_file.h"
#include "tools/mpirun/words.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

// What follows this word, or NULL.
static char *after(char *text, const char *word)
{
    return after_prefix(text + strspn(text, SPACE), word);
}

static struct rankfile_line *line_of(struct rankfile *file, int rank)
{
    if (rank >= file->size) {
        file->ranks = vb_realloc(file->ranks, (size_t)rank + 1, sizeof *file->ranks);
        memset(file->ranks + file->size, 0, (size_t)(rank + 1 - file->size) * sizeof *file->ranks);
        file->size = rank + 1;
    }
    return &file->ranks[rank];
}

static bool parse_line(void *file, char *text, const char *where)
{
    text_file_tidy(text, "=:,;");
    if (!text[strspn(text, SPACE)])
        return true;
    char *rest = after(text, "rank");
    char *number = rest ? strtok_r(rest, "=" SPACE, &rest) : NULL;
    char *host = number ? strtok_r(NULL, SPACE, &rest) : NULL;
    char *slot = host ? strtok_r(NULL, SPACE, &rest) : NULL;
    char *cores = slot ? after(slot, "slot=") ?: after(slot, "slots=") : NULL;
    if (!cores || parse_index(number) < 0 || strtok_r(NULL, SPACE, &rest))
        return vb_fail(false, "write one rank a line, as in \"rank 0=node1 slot=0-3\"");
    struct rankfile_line *line = line_of(file, parse_index(number));
    if (line->cores)
        return vb_fail(false, "rank %s is placed already, at %s", number, line->cores->where);
    line->host_index = after(host, "+n") ? parse_index(after(host, "+n")) : -1;
    line->host = line->host_index < 0 ? vb_format("%s", host) : NULL;
    return (!line->host || host_name_check(host)) &&
           (line->cores = core_list_parse(cores, CORES_TOGETHER, where));
}

struct rankfile *rankfile_read(const char *path)
{
    struct rankfile *file = VB_NEW(struct rankfile);
    file->path = vb_format("%s", path);
    bool good = text_file_read(path, parse_line, file) &&
                (file->size || vb_fail(false, "%s places no rank", path));
    return good ? file : NULL;
}
