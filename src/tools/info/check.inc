bin_verbatim_info_SOURCES += \
	src/ib/bare.c src/ib/bare.h src/ib/bare_ports.c \
	src/tools/info/check.c src/tools/info/check.h \
	src/tools/info/check_json.c \
	src/tools/info/check_partner.c src/tools/info/check_partner.h \
	src/tools/info/check_protocols.c \
	src/tools/info/check_report.c src/tools/info/check_report.h \
	src/tools/info/check_results.h \
	src/tools/info/check_speed.c \
	src/tools/info/verdict.c src/tools/info/verdict.h
