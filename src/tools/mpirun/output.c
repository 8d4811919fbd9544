// mpirun's standard output and error. They share one queue, since they are often one file, and are
// written only when ready, so that a stalled reader holds up the ranks but not a Ctrl-C.
#include "tools/mpirun/controller.h"
#include "util/memory.h"
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct output_piece {
    struct vb_list link;
    int fd;
    struct vb_bytes bytes;
    struct host *host; // To be told when it is written, or NULL.
    size_t credit;
};

static void write_pieces(struct source *source);

static struct vb_list queue = VB_LIST_INIT(queue);
static struct source writer = {.ready = write_pieces};

static struct standard_stream {
    struct stat status;
    bool is_broken;
    const struct rank *unfinished;
} files[STDERR_FILENO + 1];

bool output_is_pending(void)
{
    return !vb_list_is_empty(&queue);
}

void output_give_credit(struct host *host, size_t bytes)
{
    host->output_written += (int64_t)bytes;
    if (host->output_written < OUTPUT_WINDOW / 4)
        return;
    struct vb_bytes message = branches_begin(TO_CREDIT, host->number);
    vb_wire_put(&message, host->output_written);
    branches_send(&message);
    host->output_written = 0;
}

static void break_file(int fd, int error)
{
    files[fd].is_broken = true;
    if (error != EPIPE)
        say("cannot write the ranks' output: %s.", strerror(error));
    jobs_end(error == EPIPE ? 128 + SIGPIPE : 1);
}

// A pipe that polls as ready takes PIPE_BUF bytes without blocking. False if it must wait.
static bool write_some(struct output_piece *piece)
{
    const char *front = vb_bytes_front(&piece->bytes);
    size_t size = vb_bytes_size(&piece->bytes);
    if (!S_ISREG(files[piece->fd].status.st_mode)) {
        if (poll(&(struct pollfd){.fd = piece->fd, .events = POLLOUT}, 1, 0) != 1)
            return false;
        const char *last = size > PIPE_BUF ? memrchr(front, '\n', PIPE_BUF) : NULL;
        size = last ? (size_t)(last + 1 - front) : (size_t)vb_min(size, PIPE_BUF);
    }
    ssize_t written = write(piece->fd, front, size);
    if (written >= 0)
        vb_bytes_consume(&piece->bytes, (size_t)written);
    else if (errno != EAGAIN && errno != EINTR)
        break_file(piece->fd, errno);
    return written >= 0 || files[piece->fd].is_broken;
}

static void write_pieces(struct source *source)
{
    while (output_is_pending()) {
        struct output_piece *piece = VB_CONTAINER(queue.next, struct output_piece, link);
        source->fd = piece->fd;
        while (vb_bytes_size(&piece->bytes) && !files[piece->fd].is_broken)
            if (!write_some(piece))
                return;
        if (piece->host)
            output_give_credit(piece->host, piece->credit);
        vb_list_remove(&piece->link);
        vb_bytes_free(&piece->bytes);
        free(piece);
    }
    source->events = 0;
}

static struct standard_stream *file_of(int fd)
{
    const struct stat *out = &files[STDOUT_FILENO].status, *err = &files[STDERR_FILENO].status;
    return &files[out->st_dev == err->st_dev && out->st_ino == err->st_ino ? STDOUT_FILENO : fd];
}

static struct output_piece *add_piece(int fd, const struct rank *rank, const char *bytes,
                                      size_t size)
{
    if (!writer.position) {
        fstat(STDOUT_FILENO, &files[STDOUT_FILENO].status);
        fstat(STDERR_FILENO, &files[STDERR_FILENO].status);
        loop_add(&writer);
    }
    struct output_piece *piece = VB_NEW(struct output_piece);
    piece->fd = fd;
    output_add_lines(&piece->bytes, &file_of(fd)->unfinished, rank, bytes, size);
    if (!output_is_pending())
        writer.fd = fd;
    writer.events = POLLOUT;
    vb_list_append(&queue, &piece->link);
    return piece;
}

void output_show(struct rank *rank, int fd, const char *bytes, size_t size)
{
    struct output_piece *piece = add_piece(fd, rank, bytes, size);
    piece->host = rank->host;
    piece->credit = size;
}

void say_lines(const char *lines)
{
    add_piece(STDERR_FILENO, NULL, lines, strlen(lines));
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    char *line = vb_format("mpirun: %s\n", text);
    say_lines(line);
    free(line);
    free(text);
}
