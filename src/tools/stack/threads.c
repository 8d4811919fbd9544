#include "tools/stack/threads.h"
#include "tools/stack/frames.h"
#include "tools/stack/modules.h"
#include "tools/stack/symbols.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/sysfs.h"
#include <dirent.h>
#include <string.h>

enum { MOST_SHOWN = 4 };

struct distinct_stacks {
    struct {
        char *text;
        int threads;
    } stacks[MOST_SHOWN];
    int count, hidden;
};

// A main thread that has left by pthread_exit() stays listed, with no memory.
static bool is_programs(pid_t thread, pid_t pid)
{
    struct vb_sysfs_line status = vb_sysfs_read("/proc/%d/stat", thread);
    return *status.text && (thread == pid || !strstr(status.text, " (verbatim-")) &&
           !strstr(status.text, ") Z ");
}

static void add_stack(struct distinct_stacks *all, const char *text)
{
    int index = 0;
    while (index < all->count && strcmp(all->stacks[index].text, text) != 0)
        index++;
    if (index == all->count && index < MOST_SHOWN)
        all->stacks[all->count++].text = vb_format("%s", text);
    if (index < MOST_SHOWN)
        all->stacks[index].threads++;
    else
        all->hidden++;
}

static void print_others(struct vb_bytes *text, const struct distinct_stacks *all)
{
    for (int index = 0; index < all->count; index++) {
        int threads = all->stacks[index].threads;
        vb_bytes_print(text, "%d further thread%s:\n", threads, threads > 1 ? "s" : "");
        vb_bytes_print_indented(text, "    ", all->stacks[index].text);
        free(all->stacks[index].text);
    }
    if (all->hidden)
        vb_bytes_print(text, "and %d more\n", all->hidden);
}

static void print_thread(struct vb_bytes *text, struct stack *stack, pid_t thread)
{
    if (!stack->modules && (stack->modules = modules_of_process(thread)))
        unwind_attach(stack->modules, thread);
    if (!stack->modules)
        vb_bytes_print(text, "(no stack: it is another user's, or has ended)\n");
    else if (unwind_running(stack, thread))
        frames_print(text, stack, true);
    else
        vb_bytes_print(text, "(no stack: %s)\n", vb_failure());
}

void threads_print(pid_t pid, struct vb_bytes *first, struct vb_bytes *others)
{
    static struct stack stack;
    stack.modules = NULL;
    struct distinct_stacks further = {.count = 0};
    char *path = vb_format("/proc/%d/task", pid);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t thread = atoi(entry->d_name);
        struct vb_bytes text = {0};
        if (is_programs(thread, pid))
            print_thread(vb_bytes_size(first) ? &text : first, &stack, thread);
        if (vb_bytes_size(&text))
            add_stack(&further, vb_bytes_text(&text));
        vb_bytes_free(&text);
    }
    print_others(others, &further);
    if (folder)
        closedir(folder);
    free(path);
    symbols_close(stack.modules);
}
