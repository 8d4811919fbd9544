libcore_a_SOURCES += \
	src/osc/access.c src/osc/access.h \
	src/osc/accumulate.c \
	src/osc/accumulator.c src/osc/accumulator.h \
	src/osc/am.h \
	src/osc/am_origin.c \
	src/osc/am_target.c \
	src/osc/atomics.c src/osc/atomics.h \
	src/osc/attachments.c src/osc/attachments.h \
	src/osc/create.c \
	src/osc/describe.c src/osc/describe.h \
	src/osc/dynamic.c src/osc/dynamic.h \
	src/osc/epoch.c src/osc/epoch.h \
	src/osc/explain.c src/osc/explain.h \
	src/osc/flush.c src/osc/flush.h \
	src/osc/free.c \
	src/osc/handover.c src/osc/handover.h \
	src/osc/hints.c \
	src/osc/holders.c src/osc/holders.h \
	src/osc/layout.c \
	src/osc/lease.c src/osc/lease.h \
	src/osc/load_store.c src/osc/load_store.h \
	src/osc/lock.c \
	src/osc/lockfree.c src/osc/lockfree.h \
	src/osc/members.c src/osc/members.h \
	src/osc/memory.c src/osc/memory.h \
	src/osc/mode.c src/osc/mode.h \
	src/osc/operation.c src/osc/operation.h \
	src/osc/put_get.c \
	src/osc/records.c src/osc/records.h \
	src/osc/rma.h \
	src/osc/short.h \
	src/osc/sync.c src/osc/sync.h \
	src/osc/tally.c src/osc/tally.h \
	src/osc/target.c src/osc/target.h \
	src/osc/tree.h \
	src/osc/window.c src/osc/window.h
