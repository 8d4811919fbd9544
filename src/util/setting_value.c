// How a setting's values are written: numbers with units, and words from a list.
#include "util/clock.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

// Largest first, and each one's printed spelling before its others.
struct unit {
    const char *suffix;
    int64_t factor;
};

static const struct unit *units_of(enum vb_setting_type type)
{
    static const struct unit sizes[] = {{"G", VB_GIB}, {"GiB", VB_GIB}, {"GB", VB_GIB},
                                        {"M", VB_MIB}, {"MiB", VB_MIB}, {"MB", VB_MIB},
                                        {"K", VB_KIB}, {"KiB", VB_KIB}, {"KB", VB_KIB},
                                        {"", 1},       {"B", 1},        {NULL, 0}};
    static const struct unit durations[] = {
        {"s", VB_SECOND},       {"", VB_SECOND}, {"ms", VB_MILLISECOND},
        {"us", VB_MICROSECOND}, {"ns", 1},       {NULL, 0}};
    static const struct unit plain[] = {{"", 1}, {NULL, 0}};
    return type == VB_SIZE ? sizes : type == VB_DURATION ? durations : plain;
}

bool vb_number_parse(enum vb_setting_type type, const char *text, int64_t *value)
{
    char *suffix;
    errno = 0;
    int64_t number = strtoll(text, &suffix, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno || suffix == text)
        return false;
    suffix += strspn(suffix, " ");
    for (const struct unit *unit = units_of(type); unit->suffix; unit++)
        if (strcasecmp(suffix, unit->suffix) == 0)
            return !__builtin_mul_overflow(number, unit->factor, value);
    return false;
}

char *vb_number_text(enum vb_setting_type type, int64_t value)
{
    if (value == 0)
        return vb_format("0");
    const struct unit *unit = units_of(type);
    while (unit[1].suffix && value % unit->factor)
        unit++;
    return vb_format("%" PRId64 "%s", value / unit->factor, unit->suffix);
}

int64_t vb_word_index(const char *const *words, const char *word)
{
    for (int64_t index = 0; words[index]; index++)
        if (strcasecmp(words[index], word) == 0)
            return index;
    return -1;
}

static char *choices_text(const char *const *choices)
{
    char *text = vb_format("%s", choices[0]);
    for (size_t index = 1; choices[index]; index++) {
        char *longer =
            vb_format("%s%s%s", text, choices[index + 1] ? ", " : " or ", choices[index]);
        free(text);
        text = longer;
    }
    return text;
}

char *vb_setting_allowed(const struct vb_setting *setting)
{
    if (setting->type == VB_TEXT)
        return vb_format("text");
    if (setting->type == VB_BOOLEAN)
        return vb_format("0 or 1");
    if (setting->type == VB_CHOICE)
        return choices_text(setting->choices);
    const char *noun = setting->type == VB_SIZE       ? "a size"
                       : setting->type == VB_DURATION ? "a time"
                                                      : "an integer";
    char *min = vb_number_text(setting->type, setting->min),
         *max = vb_number_text(setting->type, setting->max);
    char *text = setting->max ? vb_format("%s from %s to %s", noun, min, max)
                              : vb_format("%s from %s up", noun, min);
    free(min);
    free(max);
    return text;
}
