libcore_a_SOURCES += \
	src/core/attribute.c src/core/attribute.h \
	src/core/call.c src/core/call.h \
	src/core/comm.c src/core/comm.h \
	src/core/endpoint.c src/core/endpoint.h \
	src/core/errhandler.c src/core/errhandler.h \
	src/core/group.c src/core/group.h \
	src/core/group_sets.c \
	src/core/info.c src/core/info.h \
	src/core/origin.c src/core/origin.h \
	src/core/request.c src/core/request.h \
	src/core/session.c src/core/session.h \
	src/core/status.h \
	src/core/topology.c src/core/topology.h
