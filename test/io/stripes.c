// The striping hints set a new file's layout on Lustre; chunks and aggregators follow the stripes
// that a file has; and MPI_File_get_info tells all that. The file systems are mocks.
//
// run: ranks=4 on=shm sanitize=no
// run: ranks=4 on=shm sanitize=no VERBATIM_IO_SUBGROUP_RANKS=2
#undef _FORTIFY_SOURCE // It would define open() too.
#include "files.h"
#include "striped_system.h"
#include "support/random.h"
#include <sys/stat.h>

#define RUN 1000
#define RUNS 500

static int rank, size;

static void start_afresh(long type)
{
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    memset(&mock, 0, sizeof mock);
    mock.type = type;
    if (rank == 0)
        unlink(MOCK_NAME);
}

// Only rank 0's hints count.
static MPI_File open_with(int amode, const char *unit, const char *factor)
{
    MPI_Info info;
    MPI_File file;
    CHECK_OK(MPI_Info_create(&info));
    if (unit)
        CHECK_OK(MPI_Info_set(info, "striping_unit", rank ? "655360" : unit));
    if (factor)
        CHECK_OK(MPI_Info_set(info, "striping_factor", rank ? "5" : factor));
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "lustre:" MOCK_NAME,
                           MPI_MODE_CREATE | MPI_MODE_RDWR | amode, info, &file));
    CHECK_OK(MPI_Info_free(&info));
    return file;
}

// Also that it can be written. Closes it.
static void check_hints(MPI_File file, const char *unit, const char *factor, const char *chunk,
                        const char *aggregators)
{
    check_hint(file, "striping_unit", unit);
    check_hint(file, "striping_factor", factor);
    check_hint(file, "cb_buffer_size", chunk);
    check_hint(file, "cb_nodes", aggregators);
    CHECK_OK(MPI_File_write_at(file, rank, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_close(&file));
}

static void check_creation(void)
{
    static const struct {
        long type;
        const char *unit, *factor, *then[4];
    } cases[] = {
        {LUSTRE, NULL, NULL, {"4194304", "1", "4194304", "4"}},
        {LUSTRE, "2097152", "3", {"2097152", "3", "2097152", "3"}},
        {LUSTRE, "150000", NULL, {"196608", "1", "983040", "4"}},
        {LUSTRE, NULL, "5", {"4194304", "5", "4194304", "4"}},
        {LUSTRE, "99999999999", "65538", {"1073741824", "6", "16777216", "3"}},
        {LUSTRE, "nonsense", "-1", {"4194304", "1", "4194304", "4"}},
        {UNKNOWN_SYSTEM, NULL, "0", {NULL, NULL, "1048576", "4"}},
        {UNKNOWN_SYSTEM, "300000", "3", {"300000", "3", "900000", "3"}},
        {UNKNOWN_SYSTEM, "99999999", NULL, {"99999999", NULL, "16777216", "4"}},
    };
    for (size_t at = 0; at < LENGTH(cases); at++) {
        test_case("case %zu", at);
        start_afresh(cases[at].type);
        const char *const *then = cases[at].then;
        check_hints(open_with(MPI_MODE_EXCL, cases[at].unit, cases[at].factor), then[0], then[1],
                    then[2], then[3]);
    }
}

static void check_hints_that_come_to_nothing(void)
{
    test_case("a layout that is refused");
    start_afresh(LUSTRE);
    mock.refuses_layouts = true;
    check_hints(open_with(MPI_MODE_EXCL, "65536", "2"), "4194304", "1", "4194304", "4");

    test_case("a file that exists");
    mock.refuses_layouts = false;
    MPI_File file = open_with(0, "65536", "2");
    CHECK_EQ(size_of_file(file), size);
    set_hint(file, "striping_unit", "131072");
    check_hints(file, "4194304", "1", "4194304", "4");

    test_case("GPFS, whose blocks are fixed");
    struct stat status;
    char block[24];
    start_afresh(GPFS);
    file = open_with(0, "300000", "3");
    CHECK_EQ(stat(MOCK_NAME, &status), 0);
    snprintf(block, sizeof block, "%ld", (long)status.st_blksize);
    check_hint(file, "striping_unit", block);
    check_hint(file, "striping_factor", NULL);
    CHECK_OK(MPI_File_close(&file));
}

// A first component, one in a pool, and the room into which that may extend.
static void check_composite_layout(uint32_t factor, size_t bytes_cut, const char *unit_then,
                                   const char *factor_then)
{
    test_case("a composite layout, less %zu bytes", bytes_cut);
    start_afresh(LUSTRE);
    mock.layout[0] = 0x0bd60bd0;
    memcpy(&mock.layout[3], (uint16_t[]){0, 3}, 4);
    uint32_t(*components)[12] = (uint32_t(*)[12]) & mock.layout[8];
    size_t at = 8 + 3 * 12;
    components[0][6] = at * 4;
    components[1][6] = (at = mock_plain_layout(at, 0x0bd10bd0, 1 << 20, 1)) * 4;
    components[2][6] = (at = mock_plain_layout(at, 0x0bd30bd0, 8 << 20, factor)) * 4;
    components[2][1] = 0x40;
    mock_plain_layout(at, 0x0bd10bd0, 65536, 1);
    mock.layout_bytes -= bytes_cut;
    check_hints(open_with(0, NULL, NULL), unit_then, factor_then, unit_then, "4");
}

static void view_runs(MPI_File file, int length)
{
    MPI_Datatype run;
    CHECK_OK(MPI_Type_contiguous(length, MPI_BYTE, &run));
    CHECK_OK(MPI_Type_commit(&run));
    view_every(file, run, rank, size, "native");
    CHECK_OK(MPI_Type_free(&run));
}

// The data neither starts nor ends with a stripe, and the buffer that is asked for fits none.
static void check_alignment(void)
{
    enum { UNIT = 3 * 65536, FACTOR = 2, SKIPPED = 7 };
    static char data[RUN * RUNS], found[RUN * RUNS];
    test_case("alignment");
    start_afresh(LUSTRE);
    MPI_File file = open_with(0, "196608", "2");
    set_hint(file, "cb_buffer_size", "100000");
    check_hint(file, "cb_buffer_size", "98304");
    set_hint(file, "cb_buffer_size", "250000");
    view_runs(file, RUN);
    pattern_fill(data, sizeof data, rank);
    CHECK_OK(MPI_File_write_at_all(file, SKIPPED, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_GT(mock.write_count, 1);
    for (int at = 0; at < mock.write_count; at++) {
        off_t first = mock.writes[at].first, end = mock.writes[at].end;
        CHECK(first % UNIT == 0 || first == (off_t)SKIPPED * size * RUN);
        CHECK(end == (first / UNIT + 1) * UNIT || end == (off_t)(SKIPPED + RUNS) * size * RUN);
        CHECK_EQ(first / UNIT % FACTOR, mock.writes[0].first / UNIT % FACTOR);
    }
    CHECK_OK(MPI_File_read_at_all(file, SKIPPED, found, sizeof found, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_BYTES(found, data, sizeof data);

    test_case("no mapping");
    mock.write_count = 0;
    CHECK_OK(MPI_File_write_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQ(mock.write_count, RUNS);
    CHECK_OK(MPI_File_close(&file));
}

static void check_runs_that_share_stripes(void)
{
    static char data[512 << 10];
    test_case("runs of half a stripe, and of a whole one");
    start_afresh(LUSTRE);
    MPI_File file = open_with(MPI_MODE_DELETE_ON_CLOSE, "524288", NULL);
    for (int runs = 2; runs > 0; runs--) {
        view_runs(file, (int)sizeof data / runs);
        struct counter two_phase = counter_start("io_two_phase_calls");
        CHECK_OK(MPI_File_write_all(file, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK_EQ(counter_finish(two_phase), runs > 1);
    }
    CHECK_OK(MPI_File_close(&file));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    check_creation();
    check_hints_that_come_to_nothing();
    check_composite_layout(8, 0, "8388608", "8");
    check_composite_layout(UINT16_MAX, 0, "8388608", NULL);
    check_composite_layout(8, 33, "1048576", "1");
    check_alignment();
    check_runs_that_share_stripes();
    return MPI_Finalize();
}
