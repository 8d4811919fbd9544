// Hostfiles and host lists in the forms that people write, bad ones, and damaged ones.
//
// build: unit src/tools/mpirun/host_list.c src/tools/mpirun/store.c
// build: src/tools/mpirun/text_file.c src/tools/mpirun/core_list.c src/tools/mpirun/words.c
// build: src/tools/mpirun/machine.c src/tools/mpirun/loop.c -lhwloc
// run: on=host
#include "boot/support/fuzz.h"
#include "boot/wire.h"
#include "tools/mpirun/host_list.h"
#include "util/diagnostic.h"
#include <sys/mman.h>
#include <unistd.h>

struct example {
    const char *text, *expected; // The hosts, or a part of the complaint.
};

static const struct example files[] = {
    {"a slots=4\nb slots=2 max_slots=8\n", "a=4 b=2 "},
    {"a:4\nb:2 ifhn=b-ib0\nc", "a=4 b=2 c=1 "},
    {"a\nb\na\n", "a=2 b=1 "},
    {"\xef\xbb\xbf# rack 1\r\n\r\n  a\tSlots = 3 # big\r\nb : 2\rc max-slots=5", "a=3 b=2 c=5 "},
    {"me@a.example cpu=2\n192.0.2.7:3\n2001:db8::1 slots=2",
     "me@a.example=2 192.0.2.7=3 2001:db8::1=2 "},
    {"n[08-10,3]:2", "n08=2 n09=2 n10=2 n3=2 "},
    {"Node1\nnode1\nMe@NODE1\nme@node1\nMe@node1", "Node1=2 Me@NODE1=2 me@node1=1 "},
    {"a\u00a0slots=2\n\ufeffb", "a=2 b=1 "},
    {"a:2:mlx5_0", "not a host name"},
    {"# nothing\n", "names no host"},
    {"a\r\nb slots=0", "line 2: \"0\" is not a number"},
    {"a:four", "\"four\" is not a number"},
    {"a slots=99999999999", "is not a number"},
    {"a slot=4", "did you mean slots"},
    {"a slots=4 max_slots=2", "more slots than its max_slots"},
    {"a:2 binding=user:0+1,2\nb binding=socket", "line 2: a host's binding must be a list"},
    {"a b", "one host a line"},
    {"a:2 slots=4", "two numbers"},
    {"a;reboot", "not a host name"},
    {"-oProxyCommand", "not a host name"},
};

static const struct example lists[] = {
    {"a,b:4, a c", "a=2 b=4 c=1 "},
    {"r[1-2]n[1,3],x", "r1n1=1 r1n3=1 r2n1=1 r2n3=1 x=1 "},
    {",", "no host"},
    {"n[3-1]", "bad range"},
    {"n[1-", "not a host name"},
    {"n[0-999][0-999]", "more than"},
};

static bool parse(struct host_list *list, const char *text, bool is_file)
{
    if (!is_file)
        return host_list_parse(list, text);
    int fd = memfd_create("hosts", 0);
    CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    bool is_good = host_list_read(list, path);
    close(fd);
    return is_good;
}

static void check_hosts(struct host_list *list, const char *expected)
{
    struct vb_bytes text = {0};
    for (int index = 0; index < list->count; index++)
        vb_bytes_print(&text, "%s=%d ", list->entries[index].name, list->entries[index].slots);
    CHECK_TEXT(vb_bytes_text(&text), expected);
    vb_bytes_free(&text);
}

static void check_example(const struct example *example, bool is_file)
{
    test_case("%s", example->text);
    struct host_list list = {0};
    if (parse(&list, example->text, is_file))
        check_hosts(&list, example->expected);
    else
        CHECK_CONTAINS(vb_failure(), example->expected);
    host_list_free(&list);
}

// Whatever is accepted must be safe to hand to ssh.
static void check_damaged(struct rng *rng, const char *text, bool is_file)
{
    struct sample sample = fuzz_damage(rng, text, strlen(text), "[]-,:=# \n\r09");
    struct host_list list = {0};
    vb_failure_clear();
    bool accepted = parse(&list, sample.bytes, is_file);
    CHECK(accepted ? list.count > 0 : *vb_failure());
    for (int index = 0; accepted && index < list.count; index++) {
        const struct host_entry *host = &list.entries[index];
        CHECK(*host->name && *host->name != '-' && !strpbrk(host->name, " \t\r\n;$`'\"\\[,"));
        CHECK(host->slots >= 1 && host->slots <= MOST_RANKS);
    }
    host_list_free(&list);
    free(sample.bytes);
}

static void check_slurm_slots(struct rng *rng)
{
    struct host_list list = {0};
    CHECK(host_list_parse(&list, "a,b,c") && host_list_set_slurm_slots(&list, "4(x2),3"));
    check_hosts(&list, "a=4 b=4 c=3 ");
    CHECK(!host_list_set_slurm_slots(&list, "4(x2)") && !host_list_set_slurm_slots(&list, "4(x4)"));
    for (int round = 0; round < 5000; round++) {
        struct sample sample = fuzz_damage(rng, "4(x2),3", 7, "(x),-0");
        CHECK(!host_list_set_slurm_slots(&list, sample.bytes) || list.entries[2].slots >= 1);
        free(sample.bytes);
    }
    host_list_free(&list);
}

int main(void)
{
    for (size_t index = 0; index < LENGTH(files); index++)
        check_example(&files[index], true);
    for (size_t index = 0; index < LENGTH(lists); index++)
        check_example(&lists[index], false);
    test_case("damaged");
    struct rng rng = rng_stream(0);
    check_slurm_slots(&rng);
    for (int64_t round = quick_or_full(5000, 200000); round > 0; round--) {
        check_damaged(&rng, files[rng_below(&rng, LENGTH(files))].text, true);
        check_damaged(&rng, lists[rng_below(&rng, LENGTH(lists) - 1)].text, false);
    }
    return 0;
}
