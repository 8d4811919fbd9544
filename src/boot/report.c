#include "boot/report.h"
#include "boot/directory.h"
#include "boot/mpirun.h"
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

enum { MOST_LINES = 8 };

void vb_report_item(struct vb_report *report, enum vb_report_item item, uint64_t first,
                    int64_t second)
{
    vb_wire_put(&report->items, item);
    vb_wire_put(&report->items, (int64_t)first);
    vb_wire_put(&report->items, second);
}

void vb_report_peer(struct vb_report *report, int id)
{
    enum vb_report_item item = report->lists_alternatives ? VB_NEEDS_ONE_OF : VB_NEEDS_RANK;
    struct vb_key key = {item, (uint64_t)id};
    if (vb_map_get(&report->peers, key))
        return;
    vb_map_put(&report->peers, key, report);
    struct vb_name name = vb_directory_name(id);
    vb_report_item(report, item, name.job, name.rank);
}

bool vb_report_skips_line(struct vb_report *report)
{
    return report->line_count >= MOST_LINES && ++report->line_count;
}

void vb_report_line(struct vb_report *report, const char *format, ...)
{
    if (report->line_count++ >= MOST_LINES)
        return;
    char line[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    vb_bytes_print(&report->lines, "%s\n", line);
}

void vb_report_clear(struct vb_report *report)
{
    vb_map_clear(&report->peers);
    vb_bytes_free(&report->object);
    vb_bytes_free(&report->items);
    vb_bytes_free(&report->lines);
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
    vb_wire_put(&message, report.kind);
    vb_wire_put(&message, (int64_t)report.context);
    vb_wire_put_text(&message, vb_bytes_text(&report.object));
    vb_wire_put_text(&message, report.awaited);
    vb_wire_put_text(&message, vb_bytes_text(&report.lines));
    vb_wire_put(&message, report.is_moving ? 0 : report.waited);
    vb_wire_put(&message, report.may_go_on);
    vb_bytes_append(&message, vb_bytes_front(&report.items), vb_bytes_size(&report.items));
    vb_report_clear(&report);
    return message;
}
