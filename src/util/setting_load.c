// Where settings come from: the site's file, then the user's, then the environment.
#include "util/diagnostic.h"
#include "util/installation.h"
#include "util/memory.h"
#include "util/setting.h"
#include "util/setting_file.h"
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "verbatim.conf"

static struct vb_defaults_file *files;
static size_t file_count;

// The first of each. Loading goes on past a problem, so that verbatim-info can show the rest.
static char *problem, *unknown_name;

static void note_failure(char **first)
{
    if (!*first)
        *first = vb_format("%s", vb_failure());
}

static int64_t edit_distance(const char *from, const char *to)
{
    size_t length = strlen(to);
    int64_t *row = vb_alloc_zeroed(length + 1, sizeof *row);
    for (size_t column = 0; column <= length; column++)
        row[column] = (int64_t)column;
    for (; *from; from++) {
        int64_t diagonal = row[0]++;
        for (size_t column = 1; column <= length; column++) {
            int64_t replaced = diagonal + (strncasecmp(from, to + column - 1, 1) != 0);
            diagonal = row[column];
            row[column] = vb_min(replaced, vb_min(row[column], row[column - 1]) + 1);
        }
    }
    int64_t distance = row[length];
    free(row);
    return distance;
}

static const char *nearest_name(const char *name)
{
    const char *nearest = "";
    int64_t least = INT64_MAX;
    for (size_t index = 0; index < vb_setting_count(); index++) {
        int64_t distance = edit_distance(name, vb_setting_at(index)->name);
        if (distance < least) {
            least = distance;
            nearest = vb_setting_at(index)->name;
        }
    }
    return nearest;
}

void vb_settings_warn_of_unknown(void)
{
    size_t prefix = strlen(VB_SETTING_PREFIX);
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, VB_SETTING_PREFIX, prefix) != 0)
            continue;
        char *name = vb_format("%.*s", (int)strcspn(*entry + prefix, "="), *entry + prefix);
        if (!vb_setting_find(name) && strcmp(name, &VB_DEFAULTS_VARIABLE[prefix]) != 0)
            vb_warn(VB_SETTING_PREFIX "%s is no setting and is ignored. Did you mean " //
                    VB_SETTING_PREFIX "%s?",
                    name, nearest_name(name));
        free(name);
    }
}

static bool take_line(const char *path, int line, const char *name, const char *value)
{
    struct vb_setting *setting = vb_setting_find(name);
    if (setting && !vb_setting_parse(setting, value))
        return false;
    if (setting) {
        setting->origin = VB_FROM_FILE;
        setting->file = path;
        setting->line = line;
    } else if (strcmp(name, &VB_DEFAULTS_VARIABLE[strlen(VB_SETTING_PREFIX)]) == 0) {
        return vb_fail(false, VB_DEFAULTS_VARIABLE " works only in the environment.");
    } else if (!unknown_name) {
        unknown_name = vb_format("%s:%d: %.100s is no setting. Did you mean " VB_SETTING_PREFIX
                                 "%s? Correct or remove that line; verbatim-info lists all.",
                                 path, line, name, nearest_name(name));
    }
    return true;
}

// A file that cannot even be seen counts as absent, as under another user's HOME.
static void load_file(char *path, bool is_optional)
{
    struct stat status;
    int error = stat(path, &status) == 0 ? 0 : errno;
    files = vb_realloc(files, file_count + 1, sizeof *files);
    files[file_count++] = (struct vb_defaults_file){path, error};
    if (error && is_optional)
        return;
    if (error)
        vb_failure_set(VB_DEFAULTS_VARIABLE " names %s: %s. List files that all hosts have, with "
                                            "colons between them, or say \"none\".",
                       path, strerror(error));
    if (error || !vb_setting_file_read(path, take_line))
        note_failure(&problem);
}

static void load_files(void)
{
    const char *list = secure_getenv(VB_DEFAULTS_VARIABLE);
    if (list && *list) {
        char *copy = vb_format("%s", strcasecmp(list, "none") == 0 ? "" : list), *rest = copy;
        for (const char *path; (path = strtok_r(rest, ":", &rest));)
            load_file(vb_format("%s", path), false);
        free(copy);
        return;
    }
    load_file(vb_installation_file(FILE_NAME), true);
    // The XDG Base Directory Specification has a relative path ignored.
    const char *folder = secure_getenv("XDG_CONFIG_HOME"), *home = secure_getenv("HOME");
    if (folder && *folder == '/')
        load_file(vb_format("%s/" FILE_NAME, folder), true);
    else if (home && *home)
        load_file(vb_format("%s/.config/" FILE_NAME, home), true);
}

static void load_variable(struct vb_setting *setting)
{
    char *name = vb_format(VB_SETTING_PREFIX "%s", setting->name);
    const char *text = getenv(name);
    free(name);
    if (text && vb_setting_parse(setting, text))
        setting->origin = VB_FROM_ENVIRONMENT;
    else if (text)
        note_failure(&problem);
}

bool vb_settings_load(void)
{
    static bool is_loaded;
    if (is_loaded)
        return true;
    // A program may correct its environment and try again.
    while (file_count > 0)
        free(files[--file_count].path);
    free(problem);
    free(unknown_name);
    problem = unknown_name = NULL;
    vb_settings_prepare();
    for (size_t index = 0; index < vb_setting_count(); index++)
        if (vb_setting_at(index)->origin != VB_BUILT_IN) {
            vb_setting_parse(vb_setting_at(index), "");
            vb_setting_at(index)->origin = VB_BUILT_IN;
        }
    load_files();
    for (size_t index = 0; index < vb_setting_count(); index++)
        load_variable(vb_setting_at(index));
    is_loaded = !problem;
    return is_loaded || vb_fail(false, "%s", problem);
}

bool vb_settings_check_names(void)
{
    return !unknown_name || vb_fail(false, "%s", unknown_name);
}

const struct vb_defaults_file *vb_defaults_file_at(size_t index)
{
    return index < file_count ? &files[index] : NULL;
}
