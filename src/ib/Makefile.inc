libcore_a_SOURCES += \
	src/ib/describe.c \
	src/ib/describe.h \
	src/ib/ib.c \
	src/ib/ib.h \
	src/ib/lane.c \
	src/ib/lane.h \
	src/ib/link.c \
	src/ib/link.h \
	src/ib/liveness.c \
	src/ib/liveness.h \
	src/ib/packet.h \
	src/ib/parting.c \
	src/ib/port.c \
	src/ib/port.h \
	src/ib/port_counters.c \
	src/ib/rail.c \
	src/ib/rail.h \
	src/ib/rdma.c \
	src/ib/rdma.h \
	src/ib/receive.c \
	src/ib/send.c \
	src/ib/stripe.c \
	src/ib/survey.c \
	src/ib/watchdog.c \
	src/ib/work.c

include src/ib/connect.inc
include src/ib/memory.inc
