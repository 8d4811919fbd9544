#!/bin/bash
# Programs that an auditor would break, for their libraries' thread-local storage (TLS), run as they
# do without one, and still get our library. Debuggers and checkers work.
#
# run: on=host sanitize=no
# shellcheck disable=SC2016
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/tools/support/stand_ins.sh"

check_ok readelf -d "$loader"
check_no_output NEEDED

# tls_library NAME BYTES ALIGNMENT MODEL
tls_library() {
    cc -shared -fPIC -o "$1" -ftls-model="$4" -x c - <<END
static __thread char bytes[$2] __attribute__((aligned($3)));
char *touch(void) { return bytes; }
END
}
tls_library large.so 100000 8 initial-exec
tls_library aligned.so 8 256 initial-exec
tls_library later.so 1500 8 initial-exec
tls_library small.so 8 8 global-dynamic
cc -shared -fPIC -o counting.so -x c - <<'END'
void *__libc_malloc(unsigned long size);
static __thread int calls;
void *malloc(unsigned long size) { calls++; return __libc_malloc(size); }
END
for number in {10..59}; do
    cp small.so "small$number.so"
done

# It loads the libraries that it is given, and uses their TLS.
cc -c -o user.o -x c - <<'END'
#include <dlfcn.h>
#include <stdio.h>
const char *whose(void);
int main(int count, char **words)
{
    while (--count) {
        void *library = dlopen(words[count], RTLD_NOW);
        if (!library)
            return puts(dlerror());
        *((char *(*)(void))dlsym(library, "touch"))() = 1;
    }
    return puts(whose()) < 0;
}
END

# check_program ARGUMENT...: under mpirun, and with only the variable.
check_program() {
    check_equal "$(./program "$@")" 'tool, then theirs'
    check_equal "$(mpirun -n 1 ./program "$@" 2>&1)" 'tool, then ours'
    check_equal "$(LD_AUDIT=$loader ./program "$@" 2>&1)" 'tool, then ours'
}
mpi=(user.o theirs/libmpiP.so theirs/libmpi.so.40 -ldl)
for tags in enable disable; do
    link program $tags ./large.so "${mpi[@]}"
    check_program ./later.so
    link program $tags "${mpi[@]}" ./aligned.so
    check_program ./later.so
    link program $tags ./counting.so "${mpi[@]}"
    check_program
    link program $tags ./small{10..29}.so "${mpi[@]}"
    check_program ./small{30..59}.so
done

# Other libraries beside ours do not outrank the user's.
check_equal "$(mpirun -n 1 -x LD_PRELOAD=./counting.so sh -c 'echo "$LD_LIBRARY_PATH"' | tr : '\n' | sed '\|/verbatim/|d')" ''

# A restart keeps the arguments, also a script's, and those of ld.so as a command.
printf '#!/bin/sh\nprintf "[%%s]" "$0" "$@"\n' >script
chmod +x script
check_equal "$(mpirun -n 1 -x LD_PRELOAD=./large.so ./script '' 'a b' '')" '[./script][][a b][]'
link program disable main.o theirs/libmpi.so.12
interpreter=$(readelf -l program | sed -n 's/.*interpreter: \(.*\)]/\1/p')
check_equal "$(mpirun -n 1 "$interpreter" --preload ./large.so ./program)" ours

for sanitizer in address leak; do
    if link checked disable -fsanitize=$sanitizer main.o theirs/libmpi.so.12 && ./checked; then
        check_equal "$(mpirun -n 1 ./checked 2>&1)" ours
    else
        echo "left out: -fsanitize=$sanitizer does not work here"
    fi
done

if is_full; then
    need_command gdb
    check_ok mpirun -n 1 gdb -batch -ex 'break main' -ex run -ex 'info symbol whose' -ex continue ./program
    check_output 'whose in .*/ours/lib/' '^ours$'
fi
if command -v valgrind >/dev/null; then
    link program disable ./later.so main.o theirs/libmpi.so.12
    check_equal "$(mpirun -n 1 valgrind -q --leak-check=full ./program 2>&1)" ours
else
    echo "left out: valgrind is not installed"
fi
