// stray KEY=VALUE...: sends one datagram of `length` random bytes, with the Q_Key `qkey`, to the
// queue pair `qpn` at `gid` or `lid`. Other keys are ignored and the last of each counts, so a line
// of the strict device's trace may come first.
//
// build: plain fixture.c -libverbs
#include "fixture.h"
#include "support/random.h"
#include <arpa/inet.h>

static const char *value_of(const char *key, char **words)
{
    const char *value = NULL;
    for (size_t length = strlen(key); *words; words++)
        if (strncmp(*words, key, length) == 0 && (*words)[length] == '=')
            value = *words + length + 1;
    CHECKF(value, "%s= is missing", key);
    return value;
}

static uint32_t number_of(const char *key, char **words)
{
    return strtoul(value_of(key, words), NULL, 0);
}

int main(int count, char **words)
{
    (void)count;
    setenv("STRICT_DELAYS", "never", true);
    unsetenv("STRICT_TRACE");
    fixture_open();
    if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
        CHECK_EQ(inet_pton(AF_INET6, value_of("gid", words), &near.attr.ah_attr.grh.dgid), 1);
    else
        near.attr.ah_attr.dlid = number_of("lid", words);
    fixture_connect_datagrams();
    near.wr.wr.ud.remote_qpn = number_of("qpn", words);
    near.wr.wr.ud.remote_qkey = number_of("qkey", words);
    pattern_fill(near.bytes, AREA, rng_stream(0).state);
    complete(IBV_WR_SEND, number_of("length", words));
    CHECK_EQ(ibv_destroy_ah(near.wr.wr.ud.ah), 0);
    fixture_close();
    return 0;
}
