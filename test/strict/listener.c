// Waits for one datagram, with room for 100 bytes, and prints what became of it.
//
// build: plain fixture.c -libverbs
#include "fixture.h"

int main(void)
{
    fixture_connect_datagrams();
    post_receive(40 + 100);
    printf("listens on qpn=%u\n", far.qp->qp_num);
    fflush(stdout);
    struct ibv_wc wc = await(&far);
    CHECK_EQ(ibv_query_qp(far.qp, &far.attr, IBV_QP_STATE, &far.init), 0);
    if (wc.status == IBV_WC_SUCCESS)
        printf("received %u\n", wc.byte_len - 40);
    else if (wc.status == IBV_WC_LOC_LEN_ERR && far.attr.qp_state == IBV_QPS_ERR)
        puts("broken");
    return 0;
}
