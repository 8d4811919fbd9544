// Prints the bounds of random datatypes with unaligned displacements, to compare two libraries by.
#include "support/random.h"
#include <mpi.h>

static struct rng rng;

static int between(int low, int high)
{
    return low + (int)(rng_next(&rng) % (unsigned)(high - low + 1));
}

static MPI_Datatype random_type(int depth)
{
    MPI_Datatype basic[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE};
    if (depth == 0)
        return basic[between(0, 3)];
    MPI_Datatype type, parts[] = {random_type(depth - 1), random_type(between(0, depth - 1))};
    int lengths[] = {between(1, 3), between(1, 3)};
    MPI_Aint offsets[] = {between(0, 40), between(0, 300)};
    switch (between(0, 4)) {
    case 0:
        MPI_Type_contiguous(lengths[0], parts[0], &type);
        break;
    case 1:
        MPI_Type_vector(lengths[0], lengths[1], between(3, 5), parts[0], &type);
        break;
    case 2:
        MPI_Type_create_hvector(lengths[0], lengths[1], offsets[1] + 1, parts[0], &type);
        break;
    case 3:
        MPI_Type_create_hindexed(2, lengths, offsets, parts[0], &type);
        break;
    default:
        MPI_Type_create_struct(2, lengths, offsets, parts, &type);
    }
    return type;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rng = rng_stream(0);
    for (int round = 0; round < 2000; round++) {
        MPI_Aint lb, extent;
        MPI_Type_get_extent(random_type(between(1, 3)), &lb, &extent);
        printf("%ld %ld\n", (long)lb, (long)extent);
    }
    return MPI_Finalize();
}
