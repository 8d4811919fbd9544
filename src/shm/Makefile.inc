libcore_a_SOURCES += \
	src/shm/bypass.c src/shm/bypass.h \
	src/shm/cma.c src/shm/cma.h \
	src/shm/connection.h \
	src/shm/datagram.c src/shm/datagram.h \
	src/shm/large.c src/shm/large.h \
	src/shm/owner.c src/shm/owner.h \
	src/shm/polling.c src/shm/polling.h \
	src/shm/ring.h \
	src/shm/segment.c src/shm/segment.h \
	src/shm/shm.c src/shm/shm.h \
	src/shm/spool.c src/shm/spool.h
