libcore_a_SOURCES += \
	src/boot/address.c src/boot/address.h \
	src/boot/boot.c src/boot/boot.h \
	src/boot/common.c src/boot/common.h \
	src/boot/containers.c src/boot/containers.h \
	src/boot/crash.c src/boot/crash.h \
	src/boot/deadlock_advice.c src/boot/deadlock_advice.h \
	src/boot/descriptors.c src/boot/descriptors.h \
	src/boot/directory.c src/boot/directory.h \
	src/boot/events.h \
	src/boot/host_map.c src/boot/host_map.h \
	src/boot/host_sockets.c src/boot/host_sockets.h \
	src/boot/hosts.c \
	src/boot/join.c src/boot/join.h \
	src/boot/launcher.c src/boot/launcher.h \
	src/boot/mpirun.c src/boot/mpirun.h \
	src/boot/names.c src/boot/names.h \
	src/boot/oversubscription.c \
	src/boot/place.c src/boot/place.h \
	src/boot/pmi2.c \
	src/boot/pmix.c \
	src/boot/rank_mark.c src/boot/rank_mark.h \
	src/boot/report.c src/boot/report.h \
	src/boot/spawn.c src/boot/spawn.h \
	src/boot/transport_table.h \
	src/boot/trust.c src/boot/trust.h \
	src/boot/uniform.c \
	src/boot/wire.c src/boot/wire.h
