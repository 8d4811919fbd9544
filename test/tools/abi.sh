#!/bin/bash
# The loader gives a program our library, however it asks for its own. Every library here is a
# stand-in that says whose it is.
#
# run: on=host sanitize=no
# shellcheck disable=SC2016
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/tools/support/stand_ins.sh"

for name in libmpi.so.12 libmpich.so.12 libmpi.so.40 libmpi_abi.so.1; do
    for tags in enable disable; do
        link program $tags main.o "theirs/$name"
        check_equal "$(./program) $(mpirun -n 1 nice sh -c ./program)" 'theirs ours'
    done
done
check_equal "$(LD_AUDIT=$loader ./program)" ours
for abi in auto mpich openmpi standard; do
    check_equal "$(mpirun -n 1 --abi $abi sh -c ./program)" ours
done

link theirs/libsolver.so disable -shared main.o theirs/libmpich.so.12
link indirect enable theirs/libsolver.so
check_equal "$(mpirun -n 1 ./indirect)" ours

# opens NAME [OPTION...]: the file that dlopen gives a rank, by the library's own account.
link open disable -x c - -ldl <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words)
{
    void *library = dlopen(words[1], RTLD_NOW);
    const char *(*whose)(void) = library ? dlsym(library, "whose") : NULL;
    Dl_info info;
    if (!whose || !dladdr(whose, &info))
        return puts("none") < 0;
    printf("%s %s\n", whose(), info.dli_fname);
    return dlclose(library);
}
END
opens() {
    mpirun -n 1 "${@:2}" ./open "$1" 2>&1 | sed "s|$PWD/[a-z]*/||; s|lib/verbatim/||"
}
ln -s libmpi.so.40 theirs/libmpi.so
ln -s libmpi.so.40 theirs/libmpi.so.40.30.4
ln -s libmpi_abi.so.1 ours/lib/libmpi.so
for name in {,"$PWD/theirs/"}libmpi.so{,.40,.40.30.4} /gone/libmpi.so.40; do
    check_equal "$(opens "$name")" 'ours openmpi/libmpi.so.40'
done
check_equal "$(opens libmpi.so --abi mpich)" 'ours mpich/libmpi.so.12'
check_equal "$(opens libmpi.so --abi standard)" 'ours lib/libmpi_abi.so.1'
check_equal "$(opens /gone/libmpi.so) $(opens libmpi.so.80)" 'none none'
check_equal "$(opens libmpir.so.23)" 'theirs libmpir.so.23'
head -c 100 theirs/libmpi.so.40 >theirs/libmpi.so.7
check_equal "$(opens libmpi.so.7)" none

# A profiling library stays ahead, whether linked or preloaded.
for name in libmpi.so.12 libmpi.so.40 libmpi_abi.so.1; do
    link tooled disable main.o theirs/libmpiP.so "theirs/$name"
    check_equal "$(mpirun -n 1 --abi mpich nice ./tooled)" 'tool, then ours'
done
check_equal "$(mpirun -n 1 -x LD_PRELOAD="$PWD/theirs/libmpiP.so" ./indirect)" 'tool, then ours'

link old enable main.o theirs/libmpi.so.20
check_status 126 mpirun -n 4 nice ./old
check_equal "$(wc -l <<<"$output")" 1
check_output '^mpirun: .*libmpi.so.20.*cannot stand in.*mpicc'
check_status 126 env LD_AUDIT="$loader" ./old
check_output '^verbatim: .*libmpi.so.20'
check_ok mpirun -n 1 ldd ./old
check_ok opens libmpi.so.20
check_output '^verbatim: .*libmpi.so.20' '^none$'

link mixed enable theirs/libsolver.so theirs/libmpi.so.40
check_status 126 mpirun -n 2 ./mixed
check_output 'libsolver.so needs the mpich ABI.*has the openmpi ABI'
check_equal "$(opens libmpi.so.12 -x LD_PRELOAD=libmpi.so.40)" 'ours mpich/libmpi.so.12' # A probe.

check_status 1 mpirun -n 1 bash -c 'echo cmd=init pmi_version=1 pmi_subversion=1 >&$PMI_FD; sleep 60'
check_output 'another MPI library.*LD_AUDIT'

# The user's own auditor stays, and ours is there once.
cc -shared -fPIC -o auditor.so -x c - <<<'unsigned la_version(unsigned version) { return version; }'
check_ok mpirun -n 1 -x LD_AUDIT="$TEST_BUILD/lib/verbatim/loader.so:$PWD/auditor.so" \
    mpirun -n 1 sh -c './indirect; echo "$LD_AUDIT"'
check_equal "$output" "ours"$'\n'"$PWD/auditor.so:$loader"
check_equal "$(LD_AUDIT=$loader:$PWD/auditor.so ./indirect)" ours

# It stays out of containers unless --abi asks for it.
printf '#!/bin/sh\necho "[${LD_AUDIT-unset}]"\n' >apptainer
chmod +x apptainer
check_equal "$(mpirun -n 1 sh -c ./apptainer)" '[unset]'
check_equal "$(mpirun -n 1 -x LD_AUDIT="$PWD/auditor.so" ./apptainer)" "[$PWD/auditor.so:]"
check_equal "$(mpirun -n 1 --abi auto ./apptainer)" "[$loader]"

rm -r ours/lib/verbatim/mpich # As after --disable-mpich-abi.
check_status 126 mpirun -n 1 ./indirect
check_output 'libmpich.so.12.*cannot stand in'
