#include "util/setting_file.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_FILE VB_MIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BLANKS " \t"
#define WORD "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static char *past_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

static char *past_word(char *text, const char *word)
{
    return strncmp(text, word, strlen(word)) == 0 ? text + strlen(word) : text;
}

static char *quoted_value(char *text)
{
    char *end = strchr(text + 1, *text);
    if (!end)
        return vb_fail(NULL, "the quote %c is never closed.", *text);
    const char *rest = past_blanks(end + 1);
    if (*rest && *rest != '#')
        return vb_fail(NULL, "\"%.100s\" follows the closing quote.", rest);
    *end = '\0';
    return text + 1;
}

// As in a shell, # starts a comment only after a blank. `text` follows the equals sign.
static char *bare_value(char *text)
{
    char *end = text;
    for (char *at = text; *at && !(*at == '#' && strchr(BLANKS, at[-1])); at++)
        if (!strchr(BLANKS, *at))
            end = at + 1;
    *end = '\0';
    return past_blanks(text);
}

static char *value_in(char *text)
{
    char first = *past_blanks(text);
    if (strncmp(past_blanks(text), "“", 3) == 0 || strncmp(past_blanks(text), "‘", 3) == 0)
        return vb_fail(NULL, "the quotes are curly, and must be straight.");
    char *value =
        first == '"' || first == '\'' ? quoted_value(past_blanks(text)) : bare_value(text);
    if (value && first != '\'' && (strpbrk(value, "$`") || *value == '~'))
        return vb_fail(NULL,
                       "\"%.100s\" would not be expanded. Write it out, or put it in single quotes "
                       "if it is meant as it stands.",
                       value);
    return value;
}

static bool read_line(const char *path, int number, char *line, vb_line_taker *take)
{
    // A line that was pasted from a web page has these.
    for (char *space = line; (space = strstr(space, NO_BREAK_SPACE)); space += 2)
        space[0] = space[1] = ' ';
    // Files that were joined have a mark in the middle.
    line = past_blanks(past_word(line, BYTE_ORDER_MARK));
    if (!*line || *line == '#')
        return true;
    char *name = past_word(line, "export");
    name = strspn(name, BLANKS) ? past_blanks(name) : line;
    char *name_end = name + strspn(name, WORD), *equals = past_blanks(name_end);
    if (name == name_end || *equals != '=')
        return vb_fail(
            false, "\"%.100s\" is neither NAME = VALUE nor a comment, which starts with #.", line);
    char *value = value_in(equals + 1);
    *name_end = '\0';
    for (char *letter = name; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z') // toupper() would follow the program's locale.
            *letter += 'A' - 'a';
    return value && take(path, number, past_word(name, VB_SETTING_PREFIX), value);
}

static bool read_lines(const char *path, char *text, vb_line_taker *take)
{
    for (int number = 1; *text; number++) {
        char *end = text + strcspn(text, "\r\n"), *next = past_word(past_word(end, "\r"), "\n");
        *end = '\0';
        if (!read_line(path, number, text, take))
            return vb_fail(false, "%s:%d: %s Correct or remove that line.", path, number,
                           vb_failure());
        text = next;
    }
    return true;
}

// Into `text`, which has room for the largest file and two bytes. Returns what is wrong, or NULL.
static const char *read_text(FILE *file, char *text)
{
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || S_ISDIR(status.st_mode) || S_ISFIFO(status.st_mode))
        return "it is not a regular file. Put one in its place";
    size_t size = fread(text, 1, LARGEST_FILE + 1, file);
    text[size] = '\0';
    if (ferror(file))
        return "reading it failed. Check its file system";
    if (size > LARGEST_FILE)
        return "it is over 1 MiB. Shorten it";
    return strlen(text) < size ? "it is not plain text, but perhaps UTF-16. Save it as UTF-8"
                               : NULL;
}

bool vb_setting_file_read(const char *path, vb_line_taker *take)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // A FIFO must not hold the job up.
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return vb_fail(false,
                       "cannot read %s: %s. Have it made readable, or set " VB_DEFAULTS_VARIABLE
                       "=none to run without files of defaults.",
                       path, strerror(errno));
    char *text = vb_alloc(LARGEST_FILE + 2);
    const char *fault = read_text(file, text);
    fclose(file);
    bool is_good =
        fault ? vb_fail(false, "cannot use %s: %s.", path, fault) : read_lines(path, text, take);
    free(text);
    return is_good;
}
