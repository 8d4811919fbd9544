#!/bin/bash
# Programs that were built with release 0.1.0 run unchanged once this build has taken its place, and
# each symbol, setting and name in MPI_T that it had is still there.
#
# run: on=shm only=full sanitize=no limit=900
. "$TEST_ROOT/test/support/check.sh"

release=522a2a2dc817be75c7338b2738d4a03313c08509
prefix=$PWD/prefix
mpich=lib/verbatim/mpich

git -C "$TEST_ROOT" rev-parse >/dev/null 2>&1 || skip "this is no git checkout"
git -C "$TEST_ROOT" cat-file -e "$release" 2>/dev/null || skip "this checkout lacks commit $release"
[ -x "$TEST_BUILD/bin/mpifort" ] || skip "this build has no Fortran"
[ -d "$TEST_BUILD/$mpich" ] || skip "this build has no MPICH ABI"

# The release's own tests, which check their results themselves, and the ranks that each runs on.
# Not mpit/counters: it pins how the library works inside, such as when the progress thread wakes.
declare -A c_tests=(
    [api/arguments]=2 [api/corners]=2 [api/errors]=1 [api/tour]=2
    [coll/intergroup]=4 [coll/neighbors]=4 [coll/overlap]=4
    [comm/create]=4 [comm/session]=3 [comm/spawn]=2 [comm/topology]=6
    [dt/calls]=1 [dt/operations]=1
    [io/control]=2 [io/representations]=2 [io/sharing]=2
    [mpit/listed]=2
    [osc/errors]=2 [osc/objects]=3 [osc/random]=2
    [p2p/buffered]=2 [p2p/modes]=2 [p2p/partitioned]=2 [p2p/requests]=2 [p2p/threads]=2
)
fortran_tests=(old.f module.f90 modern.f90 components.f90)

install_release() {
    mkdir source
    git -C "$TEST_ROOT" archive "$release" | tar -x -C source
    check_ok source/autogen.sh
    check_ok env -C source ./configure --prefix="$prefix" CFLAGS=-O0 FCFLAGS=-O0
    check_ok make -C source -j2 install
}

# Two tests insist on errors for mistakes that are accepted, which the changelog's upgrade steps name.
expect_accepted_mistakes() {
    sed -i '/MPI_Comm_split(comm, -5, /d' source/test/comm/create.c
    sed -i -e 's/, FORTRAN_INTEGER,/, C_INTEGER,/' \
        -e 's/ROW(\(BYTE\|CHARACTER\), .*/ROW(\1, 1, C_INTEGER, unsigneds),/' source/test/dt/operations.c
}

build_programs() {
    local name mpicc=("$prefix/bin/mpicc" -D_GNU_SOURCE -Isource/test)
    mkdir programs
    for name in "${!c_tests[@]}"; do
        check_ok "${mpicc[@]}" "source/test/$name.c" -o "programs/${name/\//_}" -lm
    done
    for name in "${fortran_tests[@]}"; do
        check_ok "$prefix/bin/mpifort" "source/test/api/programs/$name" -o "programs/${name%.*}"
    done
    for name in hello lock slow stencil survive; do
        check_ok "${mpicc[@]}" "source/examples/$name.c" -o "programs/$name" -lm
    done
    check_ok "${mpicc[@]}" -shared -fPIC source/examples/counter_tool.c -o programs/counter_tool.so
    check_ok "${mpicc[@]}" source/examples/{slow,counter_tool}.c -o programs/slow_with_tool
    check_ok "${mpicc[@]}" "$TEST_ROOT/test/api/programs/tool_names.c" -o programs/tool_names

    # The MPICH ABI has no compiler wrapper.
    for name in tour.c programs/removed.c; do
        check_ok cc -D_GNU_SOURCE -Isource/test -Isource/src/generated/mpich "source/test/api/$name" \
            "$prefix/$mpich/libmpi.so.12" -Wl,-rpath,"$prefix/$mpich" -lm \
            -o "programs/mpich_$(basename "$name" .c)"
    done
}

# What the installation offers, a line each. A program holds a copy of the data that it uses, so the
# size of that counts too.
interface() {
    local library
    for library in "$prefix"/lib/*.so.* "$prefix/$mpich"/*.so.*; do
        echo "$library"
        readelf --dyn-syms --wide "$library" | awk -v library="$library" \
            '$7 ~ /^[0-9]+$/ && $5 != "LOCAL" { print library, $8, $4 == "OBJECT" ? $3 : "" }'
    done
    programs/tool_names
    "$prefix/bin/verbatim-info" | grep -oP '^  \KVERBATIM_\w+(?==)'
}

check_loads_this_build() {
    local library
    check_ok ldd "$1"
    check_no_output 'not found'
    check_output '^\s*libmpi(_abi)?\.so'
    while read -r library; do
        [[ $library -ef $TEST_BUILD/${library#"$prefix"/} ]] || fail "$1 loads $library"
    done < <(awk '$1 ~ /^lib(mpi|verbatim)/ { print $3 }' <<<"$output")
}

unset LD_LIBRARY_PATH
install_release
expect_accepted_mistakes
build_programs
(unset VERBATIM_DEFAULTS && interface >released) # The release would warn of that setting.
for line in 'libmpi_abi.so.1 PMPI_Send' 'libmpi.so.12 MPI_Address' 'fortran.so.1 mpi_send_' \
    '^cvar VERBATIM_TRANSPORT' '^pvar ' '^event ' '^category ' '^VERBATIM_TRANSPORT'; do
    check grep -q "$line" released
done

rm -r source "$prefix"
ln -s "$TEST_BUILD" "$prefix"
for program in programs/*; do
    check_loads_this_build "$program"
done

interface >current
output=$(comm -23 <(sort -u released) <(sort -u current))
[ -z "$output" ] || fail "these were in the release, and are gone or changed"

for name in "${!c_tests[@]}"; do
    check_ok env TEST_SUITE=quick mpirun -n "${c_tests[$name]}" "programs/${name/\//_}"
done
for name in "${fortran_tests[@]}"; do
    check_ok mpirun -n 2 "programs/${name%.*}"
done
check_ok mpirun -n 2 programs/mpich_tour
check_ok mpirun -n 1 programs/mpich_removed

check_ok mpirun -n 3 programs/hello
check_output 'The ranks add up to 3'
check_ok mpirun -n 4 programs/lock
check_output '^4 ranks counted to 80$'
check_ok mpirun -n 3 programs/stencil 13 12 checkpoint
check_ok mpirun --with-ft -n 3 programs/survive
check_output 'pi is about 3.14159; 2 of 3 ranks finished'

check_ok mpirun -n 2 -x LD_PRELOAD=programs/counter_tool.so programs/slow fresh
check_output '^MPI_Send 120$' '^p2p_shm_rendezvous_messages 120$'
check_ok mpirun -n 2 programs/slow_with_tool fresh
check_output '^MPI_Send 120$' '^p2p_shm_rendezvous_messages 120$'
