libcore_a_SOURCES += \
	src/mpit/advice.c \
	src/mpit/category.c \
	src/mpit/cvar.c \
	src/mpit/event_type.c \
	src/mpit/figures.c src/mpit/figures.h \
	src/mpit/gather.c src/mpit/gather.h \
	src/mpit/init.c \
	src/mpit/interface.c src/mpit/interface.h \
	src/mpit/mpit.h \
	src/mpit/observe.c src/mpit/observe.h \
	src/mpit/pvar.c src/mpit/pvar.h \
	src/mpit/registration.c \
	src/mpit/session.c \
	src/mpit/stats.c src/mpit/stats.h \
	src/mpit/summary.c src/mpit/summary.h \
	src/mpit/timeline.c \
	src/mpit/trace.c src/mpit/trace.h
