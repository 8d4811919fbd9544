libcore_a_SOURCES += \
	src/mpit/advice.c \
	src/mpit/arrows.c src/mpit/arrows.h \
	src/mpit/category.c \
	src/mpit/cvar.c \
	src/mpit/ending.c src/mpit/ending.h \
	src/mpit/event_type.c \
	src/mpit/figures.c src/mpit/figures.h \
	src/mpit/gather.c src/mpit/gather.h \
	src/mpit/idle.c src/mpit/idle.h \
	src/mpit/init.c \
	src/mpit/interface.c src/mpit/interface.h \
	src/mpit/mpit.h \
	src/mpit/observe.c src/mpit/observe.h \
	src/mpit/operations.c src/mpit/operations.h \
	src/mpit/pvar.c src/mpit/pvar.h \
	src/mpit/ranking.c src/mpit/ranking.h \
	src/mpit/reading.c src/mpit/reading.h \
	src/mpit/registration.c \
	src/mpit/reporter.c src/mpit/reporter.h \
	src/mpit/session.c \
	src/mpit/sigterm.c src/mpit/sigterm.h \
	src/mpit/sites.c src/mpit/sites.h \
	src/mpit/stats.c src/mpit/stats.h \
	src/mpit/steps.c src/mpit/steps.h \
	src/mpit/summary.c src/mpit/summary.h \
	src/mpit/timeline.c src/mpit/timeline.h \
	src/mpit/trace.c src/mpit/trace.h \
	src/mpit/trace_file.c src/mpit/trace_file.h \
	src/mpit/traffic.c src/mpit/traffic.h
