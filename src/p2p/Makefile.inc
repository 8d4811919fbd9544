libcore_a_SOURCES += \
	src/p2p/awaited.c src/p2p/awaited.h \
	src/p2p/buffered.c src/p2p/buffered.h \
	src/p2p/completion.c src/p2p/completion.h \
	src/p2p/eager.c src/p2p/eager.h \
	src/p2p/error.c src/p2p/error.h \
	src/p2p/exchange.c src/p2p/exchange.h \
	src/p2p/explain.c src/p2p/explain.h \
	src/p2p/failure.c src/p2p/failure.h \
	src/p2p/fragments.c src/p2p/fragments.h \
	src/p2p/generalized.c src/p2p/generalized.h \
	src/p2p/interrupt.c \
	src/p2p/match.c src/p2p/match.h \
	src/p2p/notes.c src/p2p/notes.h \
	src/p2p/offered_buffer.c src/p2p/offered_buffer.h \
	src/p2p/offers.c src/p2p/offers.h \
	src/p2p/p2p.h \
	src/p2p/packet.c src/p2p/packet.h \
	src/p2p/partitioned.c src/p2p/partitioned.h \
	src/p2p/partitions.c src/p2p/partitions.h \
	src/p2p/payload.c src/p2p/payload.h \
	src/p2p/persistent.c src/p2p/persistent.h \
	src/p2p/probe.c src/p2p/probe.h \
	src/p2p/progress.c src/p2p/progress.h \
	src/p2p/progress_thread.c src/p2p/progress_thread.h \
	src/p2p/rdma_batch.c src/p2p/rdma_batch.h \
	src/p2p/rdma_copy.c src/p2p/rdma_copy.h \
	src/p2p/receive.c src/p2p/receive.h \
	src/p2p/rendezvous.c src/p2p/rendezvous.h \
	src/p2p/send.c src/p2p/send.h \
	src/p2p/start.c \
	src/p2p/stream.c src/p2p/stream.h \
	src/p2p/transfer.c src/p2p/transfer.h \
	src/p2p/unexpected.c src/p2p/unexpected.h \
	src/p2p/wait.c src/p2p/wait.h \
	src/p2p/zero_copy.c src/p2p/zero_copy.h
