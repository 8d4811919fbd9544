// This rank's part of mpirun's report on a hung job.
#include "boot/directory.h"
#include "boot/events.h"
#include "boot/mpirun.h"
#include "util/map.h"
#include <stdarg.h>
#include <stdio.h>

enum { MOST_LINES = 12 };

struct vb_report {
    const char *call;
    bool any_source;
    struct vb_map awaited;
    struct vb_bytes names, lines;
    int line_count;
};

void vb_report_call(struct vb_report *report, const char *name)
{
    report->call = name;
}

void vb_report_awaits(struct vb_report *report, int id)
{
    report->any_source |= id < 0;
    if (id < 0 || vb_map_get(&report->awaited, vb_key((uint64_t)id)))
        return;
    vb_map_put(&report->awaited, vb_key((uint64_t)id), report);
    struct vb_name name = vb_directory_name(id);
    vb_wire_put(&report->names, (int64_t)name.job);
    vb_wire_put(&report->names, name.rank);
    vb_wire_put(&report->names, name.job_size);
}

void vb_report_line(struct vb_report *report, const char *format, ...)
{
    if (report->line_count++ >= MOST_LINES)
        return;
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    vb_bytes_print(&report->lines, "%s\n", line);
}

struct vb_bytes vb_report_make(void (*describe)(struct vb_report *report))
{
    struct vb_report report = {0};
    if (describe)
        describe(&report);
    if (report.line_count > MOST_LINES)
        vb_bytes_print(&report.lines, "and %d more\n", report.line_count - MOST_LINES);
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_REPORT);
    vb_wire_put_text(&message, report.call);
    vb_wire_put_text(&message, vb_bytes_text(&report.lines));
    vb_wire_put(&message, report.any_source);
    vb_wire_put(&message, (int64_t)report.awaited.count);
    vb_bytes_append(&message, vb_bytes_front(&report.names), vb_bytes_size(&report.names));
    vb_map_clear(&report.awaited);
    vb_bytes_free(&report.names);
    vb_bytes_free(&report.lines);
    return message;
}
