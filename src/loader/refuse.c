#include "loader/refuse.h"
#include "boot/mpirun.h"
#include "loader/environment.h"
#include "loader/system.h"
#include "loader/text.h"
#include <endian.h>
#include <sys/socket.h>

enum { CANNOT_RUN = 126 };

// VB_MPIRUN_CANNOT_START, as boot/wire.h would write it.
static struct {
    uint64_t length, kind, exit_code, cause_length;
    char cause[1024];
} message;

static bool tell_mpirun(void)
{
    const char *fd = value_of(VB_MPIRUN_VARIABLE);
    size_t length = length_of(message.cause), size = offsetof(typeof(message), cause) + length + 1;
    message.length = htole64(size - sizeof message.length);
    message.kind = htole64(VB_MPIRUN_CANNOT_START);
    message.exit_code = htole64(CANNOT_RUN);
    message.cause_length = htole64(length);
    return *fd && SYSTEM(sendto, number_at(fd), &message, size, MSG_NOSIGNAL) > 0;
}

void refuse_with(bool is_fatal, const char *const *parts)
{
    static char line[sizeof message.cause + 16];
    if (*message.cause)
        return;
    append_all(message.cause, sizeof message.cause, parts);
    JOIN(line, "verbatim: ", message.cause, ".\n");
    if (!is_fatal || !tell_mpirun())
        SYSTEM(write, STDERR_FILENO, line, length_of(line));
    if (is_fatal)
        SYSTEM(exit_group, CANNOT_RUN);
}
