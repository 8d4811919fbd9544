libcore_a_SOURCES += \
	src/util/installation.c src/util/installation.h \
	src/util/setting_file.c src/util/setting_file.h \
	src/util/setting_load.c \
	src/util/setting_rules.c src/util/setting_rules.h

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
	define MPICH_ABI $(if $(mpichexec_PROGRAMS),yes,no); } >$@
