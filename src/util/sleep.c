#include "util/sleep.h"
#include "util/clock.h"
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum state { AWAKE, ASLEEP, CHANGED, ROUSED }; // The last is only to poll, or to arm once more.

struct sleeper {
    struct vb_list link;
    vb_endpoint_set endpoints;
    const void *object;
    bool is_poller;         // Since it announced this sleep.
    _Atomic uint32_t state; // A futex.
};

_Atomic vb_endpoint_set vb_sleepers_endpoints;

static _Thread_local struct sleeper self;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct vb_list sleepers = VB_LIST_INIT(sleepers);
static struct sleeper *_Atomic poller;
static vb_endpoint_set armed; // By the poller, for the sleep that it has announced.

static struct sleeper *sleeper_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct sleeper, link);
}

static void remove_sleeper(struct sleeper *sleeper, enum state state)
{
    vb_list_remove(&sleeper->link);
    sleeper->state = state;
    vb_endpoint_set awaited = 0;
    VB_LIST_EACH (link, &sleepers)
        awaited |= sleeper_of(link)->endpoints;
    vb_sleepers_endpoints = awaited;
}

static void wake(struct sleeper *sleeper, enum state state)
{
    remove_sleeper(sleeper, state);
    if (sleeper == &self)
        return;
    if (sleeper->is_poller)
        vb_watch_wake_poller();
    else
        syscall(SYS_futex, &sleeper->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

bool vb_poller_claim(void)
{
    struct sleeper *found = poller;
    return found == &self || (!found && atomic_compare_exchange_strong(&poller, &found, &self));
}

void vb_poller_resign(void)
{
    if (poller != &self)
        return;
    pthread_mutex_lock(&mutex);
    struct sleeper *next = vb_list_is_empty(&sleepers) ? NULL : sleeper_of(sleepers.next);
    poller = next;
    if (next)
        wake(next, ROUSED);
    pthread_mutex_unlock(&mutex);
}

bool vb_sleep_announce(vb_endpoint_set endpoints, const void *object)
{
    pthread_mutex_lock(&mutex);
    self.endpoints = endpoints;
    self.object = object;
    self.state = ASLEEP;
    vb_list_append(&sleepers, &self.link);
    vb_sleepers_endpoints |= endpoints;
    if ((self.is_poller = vb_poller_claim()))
        armed = VB_ALL_ENDPOINTS; // It has yet to ask which.
    else if (poller->state == ASLEEP && (endpoints & ~armed))
        wake(poller, ROUSED);
    pthread_mutex_unlock(&mutex);
    return self.is_poller;
}

vb_endpoint_set vb_poller_endpoints(void)
{
    pthread_mutex_lock(&mutex);
    // Arming an endpoint that other threads are busy on would wake us for each of their packets.
    vb_endpoint_set endpoints = armed =
        vb_is_threaded() ? vb_sleepers_endpoints | VB_PROCESS_LOCK : VB_ALL_ENDPOINTS;
    pthread_mutex_unlock(&mutex);
    return endpoints;
}

static enum vb_woken sleep_unlocked(int64_t nanoseconds)
{
    if (self.is_poller)
        return vb_watch_sleep_as_poller(nanoseconds);
    struct timespec limit = vb_timespec(nanoseconds);
    syscall(SYS_futex, &self.state, FUTEX_WAIT_PRIVATE, ASLEEP, &limit, NULL, 0);
    return VB_WOKEN_BY_TIME;
}

enum vb_woken vb_sleep(int64_t nanoseconds)
{
    enum vb_woken woken = VB_WOKEN_BY_TIME;
    if (self.state == ASLEEP && nanoseconds) {
        vb_endpoint_set own = vb_unlock();
        woken = sleep_unlocked(nanoseconds);
        vb_lock_some(own);
    }
    pthread_mutex_lock(&mutex);
    bool has_changed = self.state == CHANGED;
    if (self.state == ASLEEP)
        remove_sleeper(&self, AWAKE);
    pthread_mutex_unlock(&mutex);
    return woken == VB_WOKEN_BY_EVENT ? woken : has_changed ? VB_WOKEN_BY_CALL : VB_WOKEN_BY_TIME;
}

// The poller hears of any change, which may have left work for it.
void vb_sleepers_wake_slowly(vb_endpoint_set changed, const void *object)
{
    if (!(vb_awaited_endpoints() & changed))
        return;
    pthread_mutex_lock(&mutex);
    VB_LIST_EACH (link, &sleepers) {
        struct sleeper *sleeper = sleeper_of(link);
        bool is_its = !sleeper->object || sleeper->object == object || object == VB_EVERY_OBJECT;
        if (sleeper->is_poller || ((sleeper->endpoints & changed) && is_its))
            wake(sleeper, CHANGED);
    }
    pthread_mutex_unlock(&mutex);
}
