# The auditor that makes ld.so load Verbatim. See docs/internals/launching.md.

LOADER = lib/verbatim/loader.so
loaderexecdir = $(libdir)/verbatim
loaderexec_PROGRAMS = lib/verbatim/loader.so
lib_verbatim_loader_so_SOURCES = \
	src/loader/audit.c \
	src/loader/elf.c src/loader/elf.h \
	src/loader/environment.c src/loader/environment.h \
	src/loader/loader.h \
	src/loader/redirect.c src/loader/redirect.h \
	src/loader/refuse.c src/loader/refuse.h \
	src/loader/restart.c src/loader/restart.h \
	src/loader/system.h \
	src/loader/text.c src/loader/text.h
lib_verbatim_loader_so_LDFLAGS = -shared -nostdlib -Wl,-z,defs,--as-needed
# For a processor that system.h does not know, or a compiler that calls memset by itself.
lib_verbatim_loader_so_LDADD = -lc -lgcc

# After the builder's own flags. An auditor gets a second copy of every library that it needs.
$(LOADER): override CFLAGS += -ffreestanding -fno-stack-protector -fno-sanitize=all
# clang warns of -pthread beside -nostdlib.
$(LOADER): AM_CFLAGS := $(filter-out -pthread,$(AM_CFLAGS))

loaderexec_DATA = lib/verbatim/loader.supp
EXTRA_DIST += src/loader/loader.supp
CLEANFILES += $(loaderexec_DATA)
lib/verbatim/loader.supp: src/loader/loader.supp
	$(AM_V_at)$(MKDIR_P) $(@D) && cp -f $< $@

# The standard ABI's library alone in a folder, for LD_LIBRARY_PATH.
STANDARD_LINK = verbatim/standard/libmpi_abi.so.1
link_standard = $(MKDIR_P) "$(1)/verbatim/standard" && ln -sf ../../libmpi_abi.so.1 "$(1)/$(STANDARD_LINK)"
noinst_DATA += lib/$(STANDARD_LINK)
CLEANFILES += lib/$(STANDARD_LINK)
lib/$(STANDARD_LINK): | lib/libmpi_abi.so.1
	$(AM_V_at)$(call link_standard,lib)

INSTALL_STEPS += install-standard-link
install-standard-link:
	$(call link_standard,$(DESTDIR)$(libdir))
UNINSTALL_STEPS += uninstall-standard-link
uninstall-standard-link:
	rm -f "$(DESTDIR)$(libdir)/$(STANDARD_LINK)"
