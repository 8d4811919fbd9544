// Linked into a test, this has even small communicators split as large ones do.
#include "comm/make.h"

__attribute__((constructor)) static void split_by_routing(void)
{
    vb_split_gather_max = 0;
}
