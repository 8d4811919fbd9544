#include "tools/mpirun/app_file.h"
#include "tools/mpirun/plan.h"
#include "tools/mpirun/text_file.h"
#include "tools/mpirun/usage.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

struct app_reader {
    void (*take)(char **words);
    char **words, *where; // Of a line that is being continued.
};

// Returns what follows the word, or NULL if a quote is left open.
static char *take_word(char *text, char ***words)
{
    struct vb_bytes word = {0};
    while (*text && !strchr(SPACE, *text)) {
        bool is_quoted = strchr("\"'", *text);
        char *end = is_quoted ? strchr(text + 1, *text) : text + strcspn(text, SPACE "\"'");
        if (!end)
            return NULL;
        vb_bytes_append(&word, text + is_quoted, (size_t)(end - text - is_quoted));
        text = end + is_quoted;
    }
    append_text(words, vb_format("%s", vb_bytes_text(&word)));
    vb_bytes_free(&word);
    return text;
}

static void hand_over(struct app_reader *reader)
{
    const char *outer = usage.where;
    usage.where = reader->where;
    if (reader->words)
        reader->take(reader->words);
    usage.where = outer;
    reader->words = NULL;
}

static bool read_line(void *state, char *line, const char *where)
{
    struct app_reader *reader = state;
    if (!reader->words)
        reader->where = vb_format("%s", where);
    char *backslash = strrchr(line, '\\');
    bool is_continued = backslash && !backslash[1 + strspn(backslash + 1, SPACE)];
    if (is_continued)
        *backslash = '\0';
    while (*(line += strspn(line, SPACE)) && *line != '#')
        if (!(line = take_word(line, &reader->words)))
            return vb_fail(false, "a quote is not closed");
    if (!is_continued)
        hand_over(reader);
    return true;
}

void app_file_read(const char *path, void (*take)(char **words))
{
    struct app_reader reader = {.take = take};
    if (!text_file_read(path, read_line, &reader))
        usage_fail("%s", vb_failure());
    hand_over(&reader);
}
