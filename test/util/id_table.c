// An id finds its object until it is removed, and nothing afterwards; no other number finds any.
//
// build: unit
// run: on=host
#include "util/id_table.h"
#include "support/random.h"

#define OBJECTS 100

int main(void)
{
    static struct vb_id_table table;
    struct {
        uint64_t id, earlier_id;
    } objects[OBJECTS] = {0};
    struct rng rng = rng_stream(0);
    for (int step = 0; step < 200000; step++) {
        __auto_type object = &objects[rng_below(&rng, OBJECTS)];
        CHECK(!vb_id_find(&table, object->earlier_id) && !vb_id_find(&table, rng_next(&rng)));
        if (object->id) {
            CHECK_EQ(vb_id_find(&table, object->id), (void *)object);
            vb_id_remove(&table, object->id);
            object->earlier_id = object->id;
            object->id = 0;
        } else {
            object->id = vb_id_add(&table, object);
            CHECK(object->id);
        }
    }
    CHECK_LE(table.count, OBJECTS);
    return 0;
}
