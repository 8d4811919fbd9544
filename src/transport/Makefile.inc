libcore_a_SOURCES += \
	src/transport/burst.h \
	src/transport/choice.c src/transport/choice.h \
	src/transport/costs.h \
	src/transport/counters.h \
	src/transport/multiplex.c src/transport/multiplex.h \
	src/transport/peer.c src/transport/peer.h \
	src/transport/rdma.h \
	src/transport/region.h \
	src/transport/self.c \
	src/transport/transport.c src/transport/transport.h
