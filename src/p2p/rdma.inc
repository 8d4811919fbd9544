libcore_a_SOURCES += \
	src/p2p/rdma.c src/p2p/rdma.h \
	src/p2p/rdma_batch.c src/p2p/rdma_batch.h \
	src/p2p/rdma_copy.c src/p2p/rdma_copy.h
