// The lock, and what is said when a rule is broken.
#include "strict.h"
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
bool is_forked_child;
_Thread_local bool strict_device_is_entered; // For support/system_calls.h.

int enter(void)
{
    REQUIRE(!is_forked_child, "fork", "a child process uses its parent's verbs objects");
    strict_device_is_entered = true;
    pthread_mutex_lock(&lock);
    return 0;
}

void leave(const int *entered)
{
    (void)entered;
    pthread_mutex_unlock(&lock);
    strict_device_is_entered = false;
}

// Taken before the lock, which would keep the threads apart.
struct solitude *enter_alone(struct solitude *solitude)
{
    REQUIRE(!solitude || !__atomic_exchange_n(&solitude->is_taken, true, __ATOMIC_RELAXED),
            "thread-domain", "two threads at once use the queues of a thread domain");
    enter();
    return solitude;
}

void leave_alone(struct solitude *const *solitude)
{
    if (*solitude)
        __atomic_store_n(&(*solitude)->is_taken, false, __ATOMIC_RELAXED);
    leave(NULL);
}

static void say(const char *rule, const char *format, va_list arguments)
{
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    const char *rank = getenv("PMI_RANK");
    dprintf(STDERR_FILENO, "strict device: rank %s: %s%s%s%s\n", rank ? rank : "0",
            rule ? "broken rule " : "", rule ? rule : "", rule ? ": " : "", text);
}

void violation(const char *rule, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(rule, format, arguments);
    va_end(arguments);
    abort();
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(NULL, format, arguments);
    va_end(arguments);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    REQUIRE(memory, "usage", "the device has no memory for %zu bytes", size);
    return memory;
}
