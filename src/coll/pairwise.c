#include "coll/pairwise.h"

void vb_combine_pairwise(vb_kernel *kernel, const char **operands, int operand_count, int64_t count,
                         int size, char *to)
{
    // Few enough to stay in the first cache.
    _Alignas(VB_CACHE_LINE) char subtotals[VB_PAIRWISE_MAX / 2 * VB_KIB];
    if (count * size <= VB_KIB) {
        vb_combine_chunks(kernel, operands, operand_count, count, subtotals, VB_KIB, to);
        return;
    }
    int stride = (int)sizeof subtotals / (operand_count / 2) & -VB_CACHE_LINE;
    // Stores that straddle cache lines cost double, so the first chunk ends at a line.
    int64_t next = (int)(-(uintptr_t)to % VB_CACHE_LINE) / size;
    for (int64_t done = 0; done < count; done += next, next = vb_min(stride / size, count - done)) {
        const char *chunks[VB_PAIRWISE_MAX];
        for (int at = 0; at < operand_count; at++)
            chunks[at] = operands[at] + done * size;
        vb_combine_chunks(kernel, chunks, operand_count, next, subtotals, stride, to + done * size);
    }
}
