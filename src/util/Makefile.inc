libcore_a_SOURCES += \
	src/util/call_site.c src/util/call_site.h \
	src/util/clock.h \
	src/util/compiler.h \
	src/util/copy.c src/util/copy.h \
	src/util/counter.c src/util/counter.h \
	src/util/diagnostic.c src/util/diagnostic.h \
	src/util/endpoint_lock.h \
	src/util/event.c src/util/event.h \
	src/util/id_table.c src/util/id_table.h \
	src/util/imports.c src/util/imports.h \
	src/util/int_list.c src/util/int_list.h \
	src/util/installation.c src/util/installation.h \
	src/util/intervals.c src/util/intervals.h \
	src/util/list.h \
	src/util/lock.c src/util/lock.h \
	src/util/map.c src/util/map.h \
	src/util/memcheck.c src/util/memcheck.h \
	src/util/memory.c src/util/memory.h \
	src/util/memory_kind.h \
	src/util/object.c src/util/object.h \
	src/util/pool.c src/util/pool.h \
	src/util/rank_table.c src/util/rank_table.h \
	src/util/secret.c src/util/secret.h \
	src/util/setting.c src/util/setting.h \
	src/util/setting_file.c src/util/setting_file.h \
	src/util/setting_load.c \
	src/util/setting_rules.c src/util/setting_rules.h \
	src/util/setting_value.c \
	src/util/sleep.c src/util/sleep.h \
	src/util/stack_tool.c src/util/stack_tool.h \
	src/util/sysfs.c src/util/sysfs.h \
	src/util/tcp_port.c src/util/tcp_port.h \
	src/util/thread.c src/util/thread.h \
	src/util/tsan.h \
	src/util/wait_graph.c src/util/wait_graph.h \
	src/util/watch.c src/util/watch.h \
	src/util/wrap.h

# What configure was told and what it found, as C strings.
BUILT_SOURCES += configured.h
CLEANFILES += configured.h
configured.h: Makefile
	$(AM_V_GEN)define() { printf '%s\n' "$$2" | \
		sed -e 's/[\\"]/\\&/g' -e "s/.*/#define CONFIGURED_$$1 \"&\"/"; }; { \
	define PREFIX "$(prefix)"; define BINDIR "$(bindir)"; define LIBDIR "$(libdir)"; \
	define SYSCONFDIR "$(sysconfdir)"; \
	define FLAGS "$$(./config.status --config)"; \
	define COMPILER "$$($(CC) --version | sed 1q)"; \
	define CFLAGS "$$(printf '%s ' $(CFLAGS) | sed 's/ $$//')"; \
	define VERBS "$$(pkg-config --modversion libibverbs 2>/dev/null)"; \
	define FORTRAN $(if $(filter verbatim-fortran.pc,$(PKGCONFIG_FILES)),yes,no); \
	define MPICH_ABI $(if $(mpichexec_PROGRAMS),yes,no); \
	define OPENMPI_ABI $(if $(openmpiexec_PROGRAMS),yes,no); } >$@
