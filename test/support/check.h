// Checks for tests. A failed one prints the rank, the place and the values, and exits with 1.
#pragma once

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECKF(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

#define CHECK_EQ(a, b) CHECK_INTEGERS(a, ==, b, #a, #b)
#define CHECK_NE(a, b) CHECK_INTEGERS(a, !=, b, #a, #b)
#define CHECK_LT(a, b) CHECK_INTEGERS(a, <, b, #a, #b)
#define CHECK_LE(a, b) CHECK_INTEGERS(a, <=, b, #a, #b)
#define CHECK_GT(a, b) CHECK_INTEGERS(a, >, b, #a, #b)
#define CHECK_GE(a, b) CHECK_INTEGERS(a, >=, b, #a, #b)

#define CHECK_NEAR(a, b, tolerance) test_near(__FILE__, __LINE__, #a, a, b, tolerance)
#define CHECK_TEXT(text, expected) test_text(__FILE__, __LINE__, #text, text, expected, true)
#define CHECK_CONTAINS(text, part) test_text(__FILE__, __LINE__, #text, text, part, false)
#define CHECK_BYTES(bytes, expected, size)                                                         \
    test_bytes(__FILE__, __LINE__, #bytes, bytes, expected, size)

// Integers, pointers and handles are all compared as int64_t.
#define CHECK_INTEGERS(a, relation, b, a_text, b_text)                                             \
    do {                                                                                           \
        long long left_ = (long long)(a), right_ = (long long)(b);                                 \
        CHECKF(left_ relation right_, "%s %s %s is false: %lld against %lld", a_text, #relation,   \
               b_text, left_, right_);                                                             \
    } while (0)

// Weak, so that all the files of a program share it.
__attribute__((weak)) _Thread_local char test_case_name[256];

// Names what this thread is checking from now on, for the message of a failure.
__attribute__((format(printf, 1, 2))) static inline void test_case(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(test_case_name, sizeof test_case_name, format, arguments);
    va_end(arguments);
}

static inline const char *test_variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

// Runs after a failed check has been printed.
__attribute__((weak)) void (*test_after_failure)(void);

__attribute__((format(printf, 3, 4), noreturn)) static inline void
test_fail(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "%s:%d: rank %s: %s%s%s\n", file, line, test_variable("PMI_RANK", "0"),
            test_case_name, *test_case_name ? ": " : "", text);
    if (test_after_failure)
        test_after_failure();
    _exit(1);
}

// Every rank calls it. The reason is one write, so that it is whole when the launcher ends the job.
__attribute__((noreturn)) static inline void test_skip(const char *reason)
{
    fprintf(stderr, "skipped: %s\n", reason);
    _exit(77);
}

static inline bool test_is_full(void)
{
    return strcmp(test_variable("TEST_SUITE", "quick"), "full") == 0;
}

// A size or a number of rounds that depends on the suite.
static inline int64_t quick_or_full(int64_t quick, int64_t full)
{
    return test_is_full() ? full : quick;
}

static inline bool test_is_on(const char *place)
{
    return strcmp(test_variable("TEST_PLACE", "host"), place) == 0;
}

// Whether the ranks lie on several hosts, real or pretend, that each share memory.
static inline bool test_spans_hosts(void)
{
    return test_is_on("mixed") || test_is_on("tcp");
}

static inline bool test_device_is(const char *device)
{
    return strcmp(test_variable("TEST_DEVICE", "none"), device) == 0;
}

// Whether some verbs peers may be without a reliable queue pair.
static inline bool test_limits_connections(void)
{
    return getenv("VERBATIM_IB_MAX_CONNECTIONS");
}

// Whether it has neither a shared receive queue nor atomics.
static inline bool test_device_is_basic(void)
{
    return test_device_is("meagre") || test_device_is("irdma");
}

// Ends the thread. TSan has one of its own that never ends, so there it ends the process.
static inline void test_exit_thread(void)
{
#ifdef __SANITIZE_THREAD__
    exit(0);
#else
    pthread_exit(NULL);
#endif
}

// In a guest under software emulation, where everything takes about 20 times as long.
static inline bool test_is_emulated(void)
{
    return strcmp(test_variable("GUEST_ACCELERATOR", "none"), "tcg") == 0;
}

static inline void test_near(const char *file, int line, const char *name, double value,
                             double expected, double tolerance)
{
    if (!(value >= expected - tolerance && value <= expected + tolerance))
        test_fail(file, line, "%s is %.17g, not %.17g", name, value, expected);
}

static inline void test_text(const char *file, int line, const char *name, const char *text,
                             const char *expected, bool whole)
{
    if (!text || (whole ? strcmp(text, expected) != 0 : !strstr(text, expected)))
        test_fail(file, line, "%s is \"%s\", %s \"%s\"", name, text ? text : "(null)",
                  whole ? "not" : "without", expected);
}

static inline void test_bytes(const char *file, int line, const char *name, const void *bytes,
                              const void *expected, size_t size)
{
    if (size == 0 || memcmp(bytes, expected, size) == 0)
        return;
    const unsigned char *found = bytes, *wanted = expected;
    size_t at = 0;
    while (at + 1 < size && found[at] == wanted[at])
        at++;
    test_fail(file, line, "byte %zu of %zu in %s is 0x%02x, not 0x%02x", at, size, name, found[at],
              wanted[at]);
}

// Zeroed, and never NULL.
static inline void *test_alloc(size_t size)
{
    void *memory = calloc(size ? size : 1, 1);
    CHECKF(memory, "no memory for %zu bytes", size);
    return memory;
}
