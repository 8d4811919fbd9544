#include "tools/mpirun/elf.h"
#include "tools/mpirun/options.h"
#include "util/memory.h"
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 64, MOST_ENTRIES = 1024, LONGEST_STRING = 4 * PATH_MAX };

struct image {
    int fd;
    size_t segment_count, entry_count;
    ElfW(Phdr) segments[MOST_SEGMENTS];
    ElfW(Dyn) entries[MOST_ENTRIES];
};

// Returns how many were there.
static size_t read_array(int fd, void *array, size_t count, size_t size, uint64_t offset)
{
    return (size_t)vb_max(pread(fd, array, count * size, (off_t)offset), 0) / size;
}

static bool read_image(struct image *image)
{
    ElfW(Ehdr) header;
    if (!read_array(image->fd, &header, 1, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
        return false;
    image->segment_count =
        read_array(image->fd, image->segments, (size_t)vb_min(header.e_phnum, MOST_SEGMENTS),
                   sizeof(ElfW(Phdr)), header.e_phoff);
    for (size_t index = 0; index < image->segment_count; index++)
        if (image->segments[index].p_type == PT_DYNAMIC)
            image->entry_count = read_array(image->fd, image->entries, MOST_ENTRIES,
                                            sizeof(ElfW(Dyn)), image->segments[index].p_offset);
    for (size_t index = 0; index < image->entry_count; index++)
        if (image->entries[index].d_tag == DT_NULL)
            image->entry_count = index;
    return image->entry_count > 0;
}

static const ElfW(Dyn) * entry_tagged(const struct image *image, int tag)
{
    for (size_t index = 0; index < image->entry_count; index++)
        if (image->entries[index].d_tag == tag)
            return &image->entries[index];
    return NULL;
}

static char *string_of(const struct image *image, const ElfW(Dyn) * entry)
{
    char text[LONGEST_STRING + 1] = "";
    const ElfW(Dyn) *table = entry_tagged(image, DT_STRTAB);
    for (size_t index = 0; table && index < image->segment_count; index++) {
        const ElfW(Phdr) *segment = &image->segments[index];
        uint64_t within = table->d_un.d_ptr + entry->d_un.d_val - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && within < segment->p_filesz)
            read_array(image->fd, text, LONGEST_STRING, 1, segment->p_offset + within);
    }
    return vb_format("%s", text);
}

static char *loader_of(const struct image *image)
{
    char path[PATH_MAX] = "";
    for (size_t index = 0; index < image->segment_count; index++)
        if (image->segments[index].p_type == PT_INTERP)
            read_array(image->fd, path, sizeof path - 1, 1, image->segments[index].p_offset);
    return *path ? vb_format("%s", path) : NULL;
}

bool elf_read_needs(const char *file, struct needs *needs)
{
    struct image image = {.fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (image.fd < 0)
        return false;
    bool is_dynamic = read_image(&image);
    if (is_dynamic) {
        char **next = needs->libraries = vb_alloc_zeroed(image.entry_count + 1, sizeof(char *));
        for (size_t index = 0; index < image.entry_count; index++)
            if (image.entries[index].d_tag == DT_NEEDED)
                *next++ = string_of(&image, &image.entries[index]);
        const ElfW(Dyn) *runpath = entry_tagged(&image, DT_RUNPATH);
        const ElfW(Dyn) *path = runpath ? runpath : entry_tagged(&image, DT_RPATH);
        needs->search_path = path ? string_of(&image, path) : NULL;
        needs->loader = loader_of(&image);
        needs->is_rpath = path && !runpath;
    }
    close(image.fd);
    return is_dynamic;
}

// It goes on past a missing library only when it is asked as ldd asks it.
static _Noreturn void run_loader(const char *loader, const char *file, int output)
{
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    setenv("LD_TRACE_LOADED_OBJECTS", "1", true);
    execl(loader, loader, absolute_path(NULL, file), NULL);
    _exit(1);
}

void elf_ask_loader(const char *file, struct needs *needs)
{
    int ends[2];
    if (!needs->loader || pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t pid = fork();
    if (pid == 0)
        run_loader(needs->loader, file, ends[1]);
    close(ends[1]);
    struct vb_bytes list = {0};
    while (vb_bytes_read(&list, ends[0]) > 0)
        continue;
    close(ends[0]);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    // Its lines read "\tlibm.so.6 => /lib/libm.so.6 (0x...)".
    for (const char *line = vb_bytes_text(&list); (line = strchr(line, '\t'));) {
        line++;
        append_text(&needs->libraries, vb_format("%.*s", (int)strcspn(line, " \n"), line));
    }
    vb_bytes_free(&list);
}
