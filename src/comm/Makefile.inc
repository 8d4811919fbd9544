libcore_a_SOURCES += \
	src/comm/agreement.c src/comm/agreement.h \
	src/comm/cart.c \
	src/comm/connect.c src/comm/connect.h \
	src/comm/consensus.c src/comm/consensus.h \
	src/comm/create.c \
	src/comm/dims.c \
	src/comm/dup.c \
	src/comm/graph.c \
	src/comm/hardware.c \
	src/comm/hints.c \
	src/comm/inter.c \
	src/comm/leaders.c src/comm/leaders.h \
	src/comm/leave.c src/comm/leave.h \
	src/comm/make.h \
	src/comm/packets.h \
	src/comm/port.c src/comm/port.h \
	src/comm/repair.c src/comm/repair.h \
	src/comm/revoke.c \
	src/comm/session.c src/comm/session.h \
	src/comm/setup.c src/comm/setup.h \
	src/comm/spawn.c \
	src/comm/split.c \
	src/comm/topology.h \
	src/comm/tree.h
