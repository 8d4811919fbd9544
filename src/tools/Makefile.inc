bin_PROGRAMS += bin/mpirun
bin_mpirun_SOURCES = \
	src/tools/mpirun/abi.c src/tools/mpirun/abi.h \
	src/tools/mpirun/addresses.c src/tools/mpirun/addresses.h \
	src/tools/mpirun/admission.c \
	src/tools/mpirun/agent.c src/tools/mpirun/agent.h \
	src/tools/mpirun/app_file.c src/tools/mpirun/app_file.h \
	src/tools/mpirun/binding.c src/tools/mpirun/binding.h \
	src/tools/mpirun/branch.c src/tools/mpirun/branch.h \
	src/tools/mpirun/channel.c src/tools/mpirun/channel.h \
	src/tools/mpirun/children.c \
	src/tools/mpirun/commands.c src/tools/mpirun/commands.h \
	src/tools/mpirun/connect_back.c src/tools/mpirun/connect_back.h \
	src/tools/mpirun/controller.c src/tools/mpirun/controller.h \
	src/tools/mpirun/core_list.c src/tools/mpirun/core_list.h \
	src/tools/mpirun/debuggers.c \
	src/tools/mpirun/dispatch.c \
	src/tools/mpirun/endings.c \
	src/tools/mpirun/exec.c \
	src/tools/mpirun/failures.c \
	src/tools/mpirun/flux.c src/tools/mpirun/flux.h \
	src/tools/mpirun/hang.c src/tools/mpirun/hang.h \
	src/tools/mpirun/hang_advice.c \
	src/tools/mpirun/hang_groups.c \
	src/tools/mpirun/hang_waits.c \
	src/tools/mpirun/host_list.c src/tools/mpirun/host_list.h \
	src/tools/mpirun/hosts.c \
	src/tools/mpirun/input.c \
	src/tools/mpirun/jobs.c \
	src/tools/mpirun/launch.c \
	src/tools/mpirun/local_jobs.c \
	src/tools/mpirun/loop.c src/tools/mpirun/loop.h \
	src/tools/mpirun/machine.c src/tools/mpirun/machine.h \
	src/tools/mpirun/main.c \
	src/tools/mpirun/mapping.c src/tools/mpirun/mapping.h \
	src/tools/mpirun/mpir.c src/tools/mpirun/mpir.h \
	src/tools/mpirun/options.c src/tools/mpirun/options.h \
	src/tools/mpirun/output.c \
	src/tools/mpirun/output_files.c \
	src/tools/mpirun/output_lines.c \
	src/tools/mpirun/output_options.c src/tools/mpirun/output_options.h \
	src/tools/mpirun/parameters.c src/tools/mpirun/parameters.h \
	src/tools/mpirun/placement.c src/tools/mpirun/placement.h \
	src/tools/mpirun/plan.c src/tools/mpirun/plan.h \
	src/tools/mpirun/processes.c src/tools/mpirun/processes.h \
	src/tools/mpirun/processors.c \
	src/tools/mpirun/program.c \
	src/tools/mpirun/protocol.h \
	src/tools/mpirun/rank_set.c \
	src/tools/mpirun/rankfile.c src/tools/mpirun/rankfile.h \
	src/tools/mpirun/ranking.c \
	src/tools/mpirun/readers.c \
	src/tools/mpirun/relay.c \
	src/tools/mpirun/remote.c src/tools/mpirun/remote.h \
	src/tools/mpirun/scheduler.c src/tools/mpirun/scheduler.h \
	src/tools/mpirun/spawn.c \
	src/tools/mpirun/stacks.c \
	src/tools/mpirun/starter.c src/tools/mpirun/starter.h \
	src/tools/mpirun/store.c src/tools/mpirun/store.h \
	src/tools/mpirun/supervise.c \
	src/tools/mpirun/text_file.c src/tools/mpirun/text_file.h \
	src/tools/mpirun/translate.c src/tools/mpirun/translate.h \
	src/tools/mpirun/tree.c src/tools/mpirun/tree.h \
	src/tools/mpirun/upstream.c \
	src/tools/mpirun/usage.c src/tools/mpirun/usage.h \
	src/tools/mpirun/words.c src/tools/mpirun/words.h
bin_mpirun_LDADD = libcore.a $(HWLOC_LIBS)
# Debuggers look for the names in mpir.c, and read its types.
bin_mpirun_LDFLAGS = -Wl,--export-dynamic
src/tools/mpirun/bin_mpirun-mpir.$(OBJEXT): override CFLAGS += -g -O0 -fno-lto -U_FORTIFY_SOURCE
bin_mpirun_CPPFLAGS = $(AM_CPPFLAGS) -DLIBDIR='"$(libdir)"'

include src/tools/info/Makefile.inc
include src/tools/stack/Makefile.inc

noinst_DATA += bin/mpiexec
CLEANFILES += bin/mpiexec
bin/mpiexec: | bin/mpirun
	$(AM_V_at)ln -sf mpirun $@

INSTALL_STEPS += install-mpiexec
UNINSTALL_STEPS += uninstall-mpiexec
install-mpiexec:
	$(MKDIR_P) "$(DESTDIR)$(bindir)" && ln -sf mpirun "$(DESTDIR)$(bindir)/mpiexec"
uninstall-mpiexec:
	rm -f "$(DESTDIR)$(bindir)/mpiexec"
