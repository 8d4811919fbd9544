#include "tools/stack/frames.h"
#include "tools/stack/modules.h"
#include "tools/stack/symbols.h"
#include "util/call_site.h"
#include <string.h>

// Of a deeper stack, so many lines are shown at either end.
enum { INNER_LINES = 20, OUTER_LINES = 6 };

static Dwfl_Module *module_at(const struct stack *stack, int frame)
{
    return dwfl_addrmodule(stack->modules, stack->addresses[frame]);
}

static bool is_in_mpi(const struct stack *stack, int frame)
{
    return vb_is_mpi_library(module_path(module_at(stack, frame)));
}

static bool is_in_libc(const struct stack *stack, int frame)
{
    const char *name = basename(module_path(module_at(stack, frame)));
    return strncmp(name, "libc.so", 7) == 0 || strncmp(name, "libc-", 5) == 0 ||
           strncmp(name, "libpthread", 10) == 0;
}

// Without _start and what follows it in the C library, up to main() or a thread's function.
static int end_of_program(const struct stack *stack)
{
    int end = stack->count;
    if (end > 2 && !is_in_libc(stack, end - 1) && is_in_libc(stack, end - 2))
        end--;
    while (end > 1 && is_in_libc(stack, end - 1))
        end--;
    return end;
}

// What MPI has called is the system's, unless it is in the same file as some caller of MPI.
static int first_of_program(const struct stack *stack, int end)
{
    int mpi = 0;
    while (mpi < end && !is_in_mpi(stack, mpi))
        mpi++;
    for (int callee = 0; callee < mpi; callee++)
        for (int caller = mpi; caller < end; caller++)
            if (module_at(stack, callee) == module_at(stack, caller))
                return 0;
    return mpi < end ? mpi : 0;
}

// Recursion would fill the screen.
static void print_shortened(struct vb_bytes *text, char *lines)
{
    struct vb_bytes runs = {0};
    int count = 0;
    for (char *line = strsep(&lines, "\n"), *next; lines; line = next, count++) {
        int times = 1;
        while (next = strsep(&lines, "\n"), lines && strcmp(next, line) == 0)
            times++;
        if (times > 1)
            vb_bytes_print(&runs, "%s, %d times\n", line, times);
        else
            vb_bytes_print(&runs, "%s\n", line);
    }
    lines = (char *)vb_bytes_text(&runs);
    for (int run = 0; run < count; run++) {
        const char *line = strsep(&lines, "\n");
        if (run <= INNER_LINES || run >= count - OUTER_LINES)
            vb_bytes_print(text, "%s\n",
                           run == INNER_LINES && run < count - OUTER_LINES - 1 ? "..." : line);
    }
    vb_bytes_free(&runs);
}

void frames_print(struct vb_bytes *text, const struct stack *stack, bool hides_mpi)
{
    struct vb_bytes lines = {0};
    int end = end_of_program(stack), first = hides_mpi ? first_of_program(stack, end) : 0;
    for (int frame = first; frame < end; frame++)
        if (!hides_mpi || !is_in_mpi(stack, frame))
            vb_bytes_print(&lines, "%s",
                           symbols_at(module_at(stack, frame), stack->addresses[frame]));
        else if (frame == first || !is_in_mpi(stack, frame - 1))
            vb_bytes_print(&lines, "(MPI)\n");
    if (stack->count == MOST_FRAMES)
        vb_bytes_print(&lines, "... (over %d frames)\n", MOST_FRAMES);
    print_shortened(text, (char *)vb_bytes_text(&lines));
    vb_bytes_free(&lines);
}
