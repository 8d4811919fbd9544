// For a program that is built with ThreadSanitizer while the library is not. TSan then sees our
// calls of memcpy(), free() or read(), but not the atomics that order them, so it must be told.
#pragma once

#include "util/compiler.h"

// Its runtime has these, with gcc and with clang.
// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((weak)) void __tsan_acquire(void *address);
__attribute__((weak)) void __tsan_release(void *address);
// NOLINTEND(bugprone-reserved-identifier)
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreWritesEnd(const char *file, int line);

#if defined(__SANITIZE_THREAD__)
#define VB_HAS_OWN_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define VB_HAS_OWN_TSAN
#endif
#endif

// False where the library is built with it too: hints would then only hide our own races.
static inline bool vb_under_tsan(void)
{
#ifdef VB_HAS_OWN_TSAN
    return false;
#else
    return vb_unlikely(__tsan_acquire);
#endif
}

// What a thread did before a release happens before what any does after a later acquire.
static inline void vb_tsan_acquire(void *address)
{
    if (vb_under_tsan())
        __tsan_acquire(address);
}

static inline void vb_tsan_release(void *address)
{
    if (vb_under_tsan())
        __tsan_release(address);
}

// In between, it overlooks this thread's reads and writes.
static inline void vb_tsan_look_away(void)
{
    if (vb_under_tsan())
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

static inline void vb_tsan_look_again(void)
{
    if (vb_under_tsan())
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}
