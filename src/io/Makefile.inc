libcore_a_SOURCES += \
	src/io/access.c src/io/access.h \
	src/io/atomic.c \
	src/io/bus_error.c src/io/bus_error.h \
	src/io/control.c \
	src/io/disk.c src/io/disk.h src/io/disk_thread.c \
	src/io/error.c \
	src/io/file.c src/io/file.h \
	src/io/file_system.c src/io/file_system.h \
	src/io/hints.c \
	src/io/image.c src/io/image.h \
	src/io/mapping.c src/io/mapping.h \
	src/io/nfs.c src/io/nfs.h \
	src/io/open.c \
	src/io/pointer.c \
	src/io/progress.c \
	src/io/relay.c src/io/relay.h \
	src/io/representation.c src/io/representation.h \
	src/io/size.c \
	src/io/stripes.c src/io/stripes.h \
	src/io/subgroups.c src/io/subgroups.h \
	src/io/transfer.c src/io/transfer.h \
	src/io/two_phase.c \
	src/io/view.c src/io/view.h \
	src/io/write_back.c src/io/write_back.h
