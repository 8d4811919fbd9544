#include "util/call_site.h"
#include "util/memory.h"
#include "util/stack_tool.h"
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

struct loaded_file {
    uintptr_t address, bias;
    const char *path; // "" for the program; NULL if no file holds the address.
};

static int check_file(struct dl_phdr_info *file, VB_UNUSED size_t size, void *found_)
{
    struct loaded_file *found = found_;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_LOAD &&
            found->address - file->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            found->bias = file->dlpi_addr;
            found->path = file->dlpi_name;
        }
    return found->path != NULL;
}

static struct loaded_file file_at(uintptr_t address)
{
    struct loaded_file found = {.address = address};
    dl_iterate_phdr(check_file, &found);
    return found;
}

bool vb_is_mpi_library(const char *path)
{
    const char *name = basename(path);
    return strncmp(name, "libmpi", 6) == 0 || strncmp(name, "libverbatim", 11) == 0;
}

static bool is_programs(uintptr_t address)
{
    return !vb_is_mpi_library(file_at(address).path ?: "");
}

struct site_search {
    uintptr_t site;
    const uintptr_t *base;
    struct vb_call_path *path; // Or NULL.
};

// Where a call leaves its return address just below the caller's frame, as on x86-64.
static void add_to_path(struct site_search *search, struct _Unwind_Context *frame)
{
    struct vb_call_path *path = search->path;
    const uintptr_t *place = (const uintptr_t *)_Unwind_GetCFA(frame) - 1;
    if (place < search->base)
        return;
    if (path->length < (int)VB_LENGTH(path->frames) && *place == _Unwind_GetIP(frame)) {
        path->frames[path->length++] = (struct vb_path_frame){place - search->base, *place};
    } else {
        path->length = 0;
        search->path = NULL;
    }
}

static _Unwind_Reason_Code check_frame(struct _Unwind_Context *frame, void *context)
{
    struct site_search *search = context;
    if (search->path)
        add_to_path(search, frame);
    if (!is_programs(_Unwind_GetIP(frame)))
        return _URC_NO_REASON;
    search->site = _Unwind_GetIP(frame);
    return _URC_END_OF_STACK;
}

uintptr_t vb_call_site(void)
{
    struct site_search search = {0};
    _Unwind_Backtrace(check_frame, &search);
    return search.site;
}

uintptr_t vb_call_site_learn(struct vb_call_path *path, const void *base)
{
    struct site_search search = {.base = base, .path = path};
    path->length = 0;
    _Unwind_Backtrace(check_frame, &search);
    return search.site;
}

__attribute__((no_sanitize_address)) uintptr_t vb_call_site_recall(const struct vb_call_path *path,
                                                                   const void *base)
{
    const uintptr_t *words = base;
    for (int at = 0; at < path->length - 1; at++)
        if (words[path->frames[at].offset] != path->frames[at].address)
            return 0;
    return path->length ? words[path->frames[path->length - 1].offset] : 0;
}

uintptr_t vb_call_site_at(const void *return_address)
{
    static _Atomic uintptr_t last_in_program;
    uintptr_t site = (uintptr_t)return_address;
    if (site != last_in_program && !is_programs(site))
        return vb_call_site();
    last_in_program = site;
    return site;
}

struct vb_site_name vb_site_name(uintptr_t site)
{
    struct vb_site_name name = {"an unknown place"};
    struct loaded_file file = file_at(site);
    char path[PATH_MAX];
    if (file.path && (realpath(*file.path ? file.path : "/proc/self/exe", path) != NULL))
        snprintf(name.text, sizeof name.text, VB_SITE_BEGIN "%.*s+%#" PRIxPTR VB_SITE_END,
                 (int)strcspn(path, "\n" VB_SITE_BEGIN VB_SITE_END), path, site - file.bias);
    return name;
}

static char *without_marks(const char *text)
{
    char *copy = vb_alloc(strlen(text) + 1), *end = copy;
    for (; *text; text++)
        if (*text != *VB_SITE_BEGIN && *text != *VB_SITE_END)
            *end++ = *text;
    *end = '\0';
    return copy;
}

// All of the file, if the tool has come to its end. It marks that by a zero byte.
static char *read_answer(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    char *answer = vb_alloc((size_t)vb_max(size, 1));
    if (size > 0 && pread(fd, answer, (size_t)size, 0) == size && !answer[size - 1])
        return answer;
    free(answer);
    return NULL;
}

char *vb_sites_resolve(const char *text)
{
    if (!strchr(text, *VB_SITE_BEGIN))
        return vb_format("%s", text);
    int in = memfd_create("sites", MFD_CLOEXEC), out = memfd_create("sites", MFD_CLOEXEC);
    char *resolved = NULL;
    if (out >= 0 && pwrite(in, text, strlen(text), 0) == (ssize_t)strlen(text)) {
        vb_stack_tool_prepare();
        vb_stack_tool_run("sites", in, out);
        resolved = read_answer(out);
    }
    close(in);
    close(out);
    return resolved ?: without_marks(text);
}
