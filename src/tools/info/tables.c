// The settings and the counters, from their declarations.
#include "tools/info/info.h"
#include "util/counter.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>

void print_defaults_files(void)
{
    const struct vb_defaults_file *file;
    for (size_t index = 0; (file = vb_defaults_file_at(index)); index++)
        printf("  %s: %s\n", file->path, file->error ? strerror(file->error) : "found");
    const char *list = getenv(VB_DEFAULTS_VARIABLE);
    if (list && *list)
        printf("  " VB_DEFAULTS_VARIABLE "=%s replaces the site's and the user's.\n", list);
}

void print_settings(void)
{
    for (size_t index = 0; index < vb_setting_count(); index++) {
        const struct vb_setting *setting = vb_setting_at(index);
        char *value = vb_setting_text(setting), *allowed = vb_setting_allowed(setting);
        char *origin = vb_setting_origin(setting);
        printf("  " VB_SETTING_PREFIX "%s=%s  (%s", setting->name, value, origin);
        if (setting->given)
            printf(", in place of \"%s\"", setting->default_text);
        printf("; %s)\n      %s\n", allowed, setting->help);
        free(origin);
        free(value);
        free(allowed);
    }
}

static void print_cell(const char *text)
{
    putchar(' ');
    for (; *text; text++)
        printf("%s%c", *text == '|' || *text == '*' || *text == '<' ? "\\" : "", *text);
    fputs(" |", stdout);
}

static void print_setting_row(const struct vb_setting *setting)
{
    const char *quote = *setting->default_text ? "`" : "";
    printf("| `" VB_SETTING_PREFIX "%s` | %s%s%s |", setting->name, quote, setting->default_text,
           quote);
    char *allowed = vb_setting_allowed(setting);
    char *help = vb_format("%s%s", setting->help, setting->live ? " Live." : "");
    print_cell(allowed);
    print_cell(help);
    putchar('\n');
    free(allowed);
    free(help);
}

static void print_counter_row(const struct vb_counter *counter)
{
    static const char *const kinds[] = {[VB_EVENTS] = "count",
                                        [VB_BYTES] = "bytes",
                                        [VB_NANOSECONDS] = "time",
                                        [VB_LEVEL] = "level"};
    printf("| `%s` | %s%s |", counter->name, kinds[counter->type], counter->gauge ? ", peak" : "");
    print_cell(counter->help);
    putchar('\n');
}

void print_manual_page(void)
{
    puts("# Settings and counters\n\n"
         "`verbatim-info --manual` writes this page from the declarations in the source.\n\n"
         "## Settings\n\n"
         "A setting is an environment variable and an MPI_T control variable. A bad value stops\n"
         "`MPI_Init`; an unknown name draws a warning. Sizes are written `4096`, `4K`, `1M` or "
         "`2G`,\nand times `50us`, `10ms` or `60s`. One marked live may be changed through MPI_T "
         "after\n`MPI_Init`. `verbatim-info` shows the values in force, and where each came from.\n"
         "[Files of defaults](site-defaults.md) take the same names and values.\n\n"
         "| Variable | Default | Values | Meaning |\n|---|---|---|---|");
    for (size_t index = 0; index < vb_setting_count(); index++)
        print_setting_row(vb_setting_at(index));
    puts("\n## Counters\n\n"
         "Each is an MPI_T performance variable of one rank. One with a peak has a second variable,"
         "\n`NAME_peak`, for its highest level.\n\n"
         "| Name | Kind | Meaning |\n|---|---|---|");
    for (size_t index = 0; index < vb_counter_count(); index++)
        print_counter_row(vb_counter_at(index));
}
