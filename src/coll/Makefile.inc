libcore_a_SOURCES += \
	src/coll/active.c src/coll/active.h \
	src/coll/algorithms.h \
	src/coll/aliases.c src/coll/aliases.h \
	src/coll/allgather.c \
	src/coll/alltoall.c \
	src/coll/bcast.c \
	src/coll/blocking.c \
	src/coll/call_signature.c src/coll/call_signature.h \
	src/coll/check.c src/coll/check.h \
	src/coll/choose.c src/coll/choose.h \
	src/coll/coll.h \
	src/coll/engine.c src/coll/engine.h \
	src/coll/errors.c src/coll/errors.h \
	src/coll/gather.c \
	src/coll/hosts.c src/coll/hosts.h \
	src/coll/intergroup.c \
	src/coll/nonblocking.c \
	src/coll/pairwise.c src/coll/pairwise.h \
	src/coll/pipeline.c src/coll/pipeline.h \
	src/coll/plan.c src/coll/plan.h \
	src/coll/queues.h \
	src/coll/recent.c src/coll/recent.h \
	src/coll/reduce.c \
	src/coll/relay.c src/coll/relay.h \
	src/coll/route.c src/coll/route.h \
	src/coll/scan.c \
	src/coll/schedule.c src/coll/schedule.h \
	src/coll/settings.c \
	src/coll/shared.c src/coll/shared.h \
	src/coll/shared_algorithms.h \
	src/coll/shared_move.c \
	src/coll/shared_reduce.c \
	src/coll/shared_setup.c \
	src/coll/short.h \
	src/coll/spans.c src/coll/spans.h \
	src/coll/state.c src/coll/state.h \
	src/coll/team.c src/coll/team.h \
	src/coll/two_level.c
