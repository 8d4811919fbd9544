// A target accepts the program of any datatype. Of a damaged one, it accepts only what stays within
// the span that it then checks against the window.
//
// build: static dt/model.c dt/realise.c
// run: on=host
#include "dt/model.h"
#include "osc/am.h"
#include "support/mpi_check.h"
#include "util/memory.h"

static bool check_run(void *context, char *run, int64_t bytes, VB_UNUSED uint8_t element)
{
    const struct vb_span *span = context;
    CHECK((intptr_t)run >= span->offset && (intptr_t)run + bytes <= span->offset + span->bytes);
    return true;
}

static bool is_accepted(const struct vb_program *program, int64_t size, int64_t from, int64_t bytes)
{
    struct vb_span span;
    struct vb_cursor cursor = {.program = program, .position = from, .size = from + bytes};
    if (!vb_layout_measure(program, size, from, bytes, &span))
        return false;
    vb_cursor_visit(&cursor, bytes, check_run, &span);
    CHECK_EQ(vb_cursor_remaining(&cursor), 0);
    return true;
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    struct rng rng = rng_stream(0);
    for (int64_t round = 0; round < quick_or_full(1000, 50000); round++) {
        struct sample sample = sample_draw(&rng, (struct model_rules){.depth = 3}, 4000, false);
        const struct vb_program *program = vb_type_program(vb_type_of(sample.type), VB_MERGED);
        for (int tries = 0; sample.layout.size && tries < 20; tries++) {
            int64_t from = rng_between(&rng, 0, sample.layout.size - 1);
            int64_t bytes = rng_between(&rng, 1, sample.layout.size - from);
            CHECK(is_accepted(program, program->bytes, from, bytes));
            uint8_t *damaged = vb_duplicate(program, program->bytes);
            damaged[rng_below(&rng, program->bytes)] ^= 1 << rng_below(&rng, 8);
            is_accepted((void *)damaged, program->bytes, from, bytes);
            free(damaged);
        }
        sample_free(sample);
    }
    return MPI_Finalize();
}
