bin_PROGRAMS += bin/verbatim-info
bin_verbatim_info_SOURCES = \
	src/tools/info/build.c \
	$(BARE_VERBS_SOURCES) \
	src/tools/info/check.c src/tools/info/check.h \
	src/tools/info/check_json.c \
	src/tools/info/check_peer.c src/tools/info/check_peer.h \
	src/tools/info/check_protocols.c \
	src/tools/info/check_report.c src/tools/info/check_report.h \
	src/tools/info/check_results.h \
	src/tools/info/check_speed.c \
	src/tools/info/diagnosis.c src/tools/info/diagnosis.h \
	src/tools/info/info.h \
	src/tools/info/main.c \
	src/tools/info/tables.c \
	src/tools/info/transports.c \
	src/tools/info/tune.c \
	src/tools/info/tune_gain.c src/tools/info/tune_gain.h \
	src/tools/info/tune_measure.c src/tools/info/tune_measure.h \
	src/tools/info/tune_search.c src/tools/info/tune_search.h \
	src/tools/info/ucx.c \
	$(lib_libmpi_abi_so_1_SOURCES)
bin_verbatim_info_DEPENDENCIES = libcore.a
bin_verbatim_info_LDFLAGS = $(WHOLE_CORE)
bin_verbatim_info_LDADD = $(CORE_LIBS)
