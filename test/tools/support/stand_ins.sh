# shellcheck shell=bash
# shellcheck disable=SC2034
# Makes a moved installation in `ours`, and other MPIs in `theirs`. Their libraries have only the
# function `whose`, which main.o prints. theirs/libmpiP.so wraps it, as a profiling library would.

mkdir -p ours/bin ours/lib/verbatim/{mpich,openmpi} theirs
cp "$TEST_BUILD/bin/mpirun" ours/bin
loader=$PWD/ours/lib/verbatim/loader.so
cp "$TEST_BUILD"/lib/verbatim/loader.{so,supp} ours/lib/verbatim
PATH=$PWD/ours/bin:$PATH

for owner in ours theirs; do
    cc -fPIC -c -o $owner.o -x c - <<END
const char *whose(void) { return "$owner"; }
const char *PMPI_whose(void) { return "$owner"; }
END
done
for name in ours/lib/{libmpi_abi.so.1,verbatim/{mpich/libmpi{,ch}.so.12,openmpi/libmpi.so.40}} \
    theirs/{libmpi_abi.so.1,libmpi{,ch}.so.12,libmpi.so.{20,40},libmpir.so.23}; do
    cc -shared -o "$name" -Wl,-soname,"${name##*/}" "${name%%/*}.o"
done
cc -shared -fPIC -o theirs/libmpiP.so -x c - <<'END'
#include <stdio.h>
const char *PMPI_whose(void);
const char *whose(void) { printf("tool, then "); return PMPI_whose(); }
END
cc -fPIC -c -o main.o -x c - <<<'int puts(const char *); const char *whose(void); int main(void) { puts(whose()); }'

# link OUTPUT enable|disable INPUT...: with a RUNPATH or else an RPATH that leads to theirs.
link() {
    cc -o "$1" -Wl,--no-as-needed "${@:3}" "-Wl,-rpath,$PWD/theirs,--$2-new-dtags"
}
