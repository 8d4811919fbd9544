bin_verbatim_info_SOURCES += \
	src/tools/info/check.c src/tools/info/check.h \
	src/tools/info/verdict.c src/tools/info/verdict.h
