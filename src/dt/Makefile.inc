libcore_a_SOURCES += \
	src/dt/arithmetic.c src/dt/arithmetic.h \
	src/dt/array.c \
	src/dt/compile.c \
	src/dt/construct.c src/dt/construct.h \
	src/dt/copy.c src/dt/copy.h src/dt/copy_masked.c \
	src/dt/cursor.c src/dt/cursor.h \
	src/dt/definition.h src/dt/derived.c \
	src/dt/element.c src/dt/element.h \
	src/dt/external.c src/dt/external.h \
	src/dt/measure.c \
	src/dt/normalise.c src/dt/normalise.h \
	src/dt/op.c src/dt/op.h \
	src/dt/pack.c \
	src/dt/program.h \
	src/dt/signature.c src/dt/signature.h \
	src/dt/simd.c src/dt/simd.h \
	src/dt/type.h \
	src/dt/walk.h
