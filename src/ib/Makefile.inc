libcore_a_SOURCES += \
	src/ib/budget.c src/ib/budget.h \
	src/ib/buffers.c src/ib/buffers.h \
	src/ib/cache.c src/ib/cache.h \
	src/ib/chain.c src/ib/chain.h \
	src/ib/choice.c \
	src/ib/connect.c src/ib/connect.h \
	src/ib/connect_cm.c \
	src/ib/connect_datagram.c \
	src/ib/connection.c src/ib/connection.h \
	src/ib/datagrams.c src/ib/datagrams.h \
	src/ib/describe.c src/ib/describe.h \
	src/ib/emulation.c src/ib/emulation.h \
	src/ib/events.c src/ib/events.h \
	src/ib/finalize.c \
	src/ib/flow.c src/ib/flow.h \
	src/ib/handshake.c \
	src/ib/ib.c src/ib/ib.h \
	src/ib/intercept.c src/ib/intercept.h \
	src/ib/mappings.c src/ib/mappings.h \
	src/ib/message.c src/ib/message.h \
	src/ib/operation.h \
	src/ib/pairing.c src/ib/pairing.h \
	src/ib/pin.c src/ib/pin.h \
	src/ib/port.c src/ib/port.h \
	src/ib/port_counters.c \
	src/ib/presence.c src/ib/presence.h \
	src/ib/promotion.c \
	src/ib/queue_pair.c src/ib/queue_pair.h \
	src/ib/rail.c src/ib/rail.h \
	src/ib/rdma.c \
	src/ib/receive.c \
	src/ib/responder.c \
	src/ib/send.c \
	src/ib/stripe.c \
	src/ib/subnet.c src/ib/subnet.h \
	src/ib/ud.c src/ib/ud.h \
	src/ib/unmap.c src/ib/unmap.h \
	src/ib/watchdog.c \
	src/ib/work.c src/ib/work.h

# For verbatim-info only.
BARE_VERBS_SOURCES = src/ib/bare.c src/ib/bare.h src/ib/bare_ports.c
