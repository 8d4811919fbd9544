libcore_a_SOURCES += \
	src/util/clock.h \
	src/util/compiler.h \
	src/util/copy.c src/util/copy.h \
	src/util/counter.c src/util/counter.h \
	src/util/list.h \
	src/util/lock.c src/util/lock.h \
	src/util/map.c src/util/map.h \
	src/util/memory.c src/util/memory.h \
	src/util/message.c src/util/message.h \
	src/util/pool.c src/util/pool.h \
	src/util/secret.c src/util/secret.h \
	src/util/setting.c src/util/setting.h \
	src/util/sysfs.c src/util/sysfs.h \
	src/util/thread.c src/util/thread.h \
	src/util/watch.c src/util/watch.h \
	src/util/wrap.h
