#include "tools/mpirun/pmi_parse.h"
#include <stdlib.h>
#include <string.h>

enum { LENGTH_DIGITS = 6 };

// Ends the value in place, and returns what follows it or NULL.
static char *end_value(char *value, bool is_line)
{
    if (is_line) {
        char *end = value + strcspn(value, " "), *next = end + strspn(end, " ");
        *end = '\0';
        return next;
    }
    for (char *from = value, *to = value; *from; *to++ = *from++)
        if (*from == ';' && *++from != ';') {
            *to = '\0';
            return from;
        }
    return NULL;
}

static bool split_fields(struct pmi_request *request)
{
    request->field_count = 0;
    for (char *next = request->text; *next; request->field_count++) {
        char *equals = strchr(next, '=');
        if (!equals || request->field_count == PMI_MOST_FIELDS)
            return false;
        *equals = '\0';
        request->fields[request->field_count].key = next;
        request->fields[request->field_count].value = equals + 1;
        if (!(next = end_value(equals + 1, request->is_line)))
            return false;
    }
    return request->field_count > 0 && strcmp(request->fields[0].key, "cmd") == 0;
}

static long length_at(const char *front)
{
    char digits[LENGTH_DIGITS + 1] = "", *end;
    memcpy(digits, front, LENGTH_DIGITS);
    long length = strtol(digits, &end, 10);
    return end + strspn(end, " ") == digits + LENGTH_DIGITS ? length : -1;
}

enum pmi_result pmi_parse(struct vb_bytes *input, struct pmi_request *request)
{
    const char *front = vb_bytes_front(input);
    int64_t held = (int64_t)vb_bytes_size(input);
    if (held < LENGTH_DIGITS)
        return PMI_INCOMPLETE;
    request->is_line = front[0] == 'c';
    const char *newline = request->is_line ? memchr(front, '\n', (size_t)held) : NULL;
    int64_t length = !request->is_line ? length_at(front) : newline ? newline - front : held;
    int64_t whole = length + (request->is_line ? 1 : LENGTH_DIGITS);
    if (length <= 0 || length > PMI_MOST_BYTES)
        return PMI_MALFORMED;
    if (held < whole)
        return PMI_INCOMPLETE;
    memcpy(request->text, request->is_line ? front : front + LENGTH_DIGITS, (size_t)length);
    request->text[length] = '\0';
    vb_bytes_consume(input, (size_t)whole);
    bool is_text = strlen(request->text) == (size_t)length;
    return is_text && split_fields(request) ? PMI_COMPLETE : PMI_MALFORMED;
}

const char *pmi_field(const struct pmi_request *request, const char *key)
{
    for (int index = 0; index < request->field_count; index++)
        if (strcmp(request->fields[index].key, key) == 0)
            return request->fields[index].value;
    return "";
}

void pmi_format(struct vb_bytes *output, const char *const *fields)
{
    struct vb_bytes body = {0};
    for (; *fields; fields += 2) {
        vb_bytes_print(&body, "%s=", fields[0]);
        for (const char *next = fields[1]; *next; next++)
            vb_bytes_append(&body, *next == ';' ? ";;" : next, *next == ';' ? 2 : 1);
        vb_bytes_append(&body, ";", 1);
    }
    size_t size = vb_bytes_size(&body);
    vb_bytes_print(output, "%-*zu%s", LENGTH_DIGITS, size, vb_bytes_text(&body));
    vb_bytes_free(&body);
}
