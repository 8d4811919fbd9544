#!/bin/bash
# Ranks in namespaces of their own communicate through shared memory: under mpirun whatever they
# share, and under another launcher if they share /dev/shm or /tmp.
#
# uses: contained.c tools/scenario.c boot/oversubscribed.c
# run: on=shm args=mpirun sanitize=no
# run: on=shm args=hydra sanitize=no
# run: on=shm args=users sanitize=no
# run: on=shm args=slurm sanitize=no only=full
# shellcheck disable=SC2016
. "$TEST_ROOT/test/support/check.sh"
. "$TEST_ROOT/test/boot/support/oversubscription.sh"

export VERBATIM_P2P_SLEEP_AFTER=1ms VERBATIM_P2P_SHM_COPY=cma

# "hide FOLDERS COMMAND..." covers the folders with empty ones, but keeps the build and this folder.
cat >hide <<'END'
#!/bin/bash -e
exec {build}<"$TEST_BUILD" {here}<.
for folder in $1; do
    mount -n -t tmpfs none "$folder"
done
mkdir -p "$TEST_BUILD" "$PWD"
mount -n --no-canonicalize --bind /proc/self/fd/$build "$TEST_BUILD"
mount -n --no-canonicalize --bind /proc/self/fd/$here "$PWD"
hostname "container-$RANDOM"
exec "${@:2}"
END
chmod +x hide
apart=(unshare -n -U -r -p -f --mount-proc -i -m -u)
sealed=("${apart[@]}" ./hide '/dev/shm /tmp')
run "${sealed[@]}" true
[ "$status" = 0 ] || skip "this machine refuses namespaces: $output"

# check_work LAUNCHER WRAPPER...
check_work() {
    check_ok "$1" -n 3 "${@:2}" contained work
    check_output '^rank '{0..2}' is done'
}

# Only the ranks' own claims can tell that two are bound to one processor.
check_claims() {
    check_waits yields 2 "$@" -n 2 "${apart[@]}" ./bound "$first" "$first"
    [ "$first" = "$second" ] || check_waits spins 2 "$@" -n 2 "${apart[@]}" ./bound "$first" "$second"
}

check_unmet() {
    check_fails "$@" contained work
    check_output 'cannot reach rank .*another network namespace.*mpirun.*/dev/shm or /tmp'
}

case $1 in
mpirun)
    check_ok mpirun -n 2 "${sealed[@]}" sh -c 'scenario ring && scenario ring'
    check_equal "$(grep -c '2 on its host' <<<"$output")" 4
    check_work mpirun env
    cma=$(grep -o 'with.* CMA' <<<"$output" | head -1)
    if [ "$(id -u)" = 0 ] && unshare -n true; then
        for kind in -n -i -m -u; do
            check_work mpirun unshare $kind
            check_output "$cma"
        done
        check_work mpirun unshare -p -f # /proc shows other numbers than theirs.
        check_no_output 'with CMA'
    fi
    check_work mpirun unshare -U # No user is mapped.
    check_work mpirun unshare -U -n
    check_work mpirun "${sealed[@]}"
    check_no_output 'with CMA'
    check_ok mpirun -n 1 contained work : -n 1 "${sealed[@]}" contained work : -n 1 unshare -r -n contained work
    check_claims mpirun --bind-to none

    # It treats the environment as "apptainer exec --containall" does.
    cat >apptainer <<'END'
#!/bin/bash
mapfile -t kept < <(env | sed -n 's/^APPTAINERENV_//p')
exec env -i PATH="$PATH" "${kept[@]}" "$@"
END
    chmod +x apptainer
    check_work mpirun ./apptainer "${apart[@]}"
    check_equal "$(mpirun -n 1 ./apptainer printenv OMPI_COMM_WORLD_LOCAL_SIZE)" 1

    check_status 3 mpirun -n 2 "${sealed[@]}" sh -c 'contained lose || exit; exec sleep 60'
    check_output '^rank 1 is gone'
    check_ok mpirun -n 2 "${sealed[@]}" "$(command -v scenario)" spawn 2
    check_output '^child '{0,1}' of 2 has 2 parents$'

    mpirun -n 2 "${sealed[@]}" contained meet >port &
    server=$!
    wait_until 30 test -s port
    # An mpirun in another network namespace is on another host.
    check_fails unshare -r -n mpirun -n 1 contained meet "$(cat port)"
    check_output 'VERBATIM_TRANSPORT is shm'
    check_ok mpirun -n 2 "${sealed[@]}" contained meet "$(cat port)"
    check wait "$server"
    ;;
hydra)
    need_command mpiexec.hydra
    mpiexec.hydra --version | grep -E 'Version: +[34]\.' >/dev/null || skip "Hydra is not version 4"
    check_work mpiexec.hydra "${apart[@]}" ./hide /dev/shm
    check_work mpiexec.hydra "${apart[@]}" ./hide /tmp
    check_work mpiexec.hydra unshare -U -n
    check_work mpiexec.hydra unshare -r -p -f --mount-proc -i -u ./hide '/dev/shm /tmp'
    check_claims mpiexec.hydra
    check_unmet mpiexec.hydra -n 2 "${sealed[@]}"

    check_ok unshare -r -m -u ./hide /dev/shm \
        sh -c 'mpiexec.hydra -n 8 unshare -n scenario ring && ls /dev/shm'
    check_output '^rank 7 of 8, program 0, 8 on its host$'
    check_no_output verbatim
    ;;
users)
    if [ "$(id -u)" != 0 ] || ! unshare -n true; then
        skip "only root can run a rank as another user"
    fi
    # They can read nothing of ours from a user namespace, so they get copies.
    copies=$(mktemp -d /tmp/verbatim-test-XXXXXX)
    trap 'rm -r "$copies"' EXIT
    cp -L "$(command -v contained)" "$TEST_BUILD"/lib/libmpi_abi.so.* "$copies"
    chmod -R a+rwX "$copies"
    cat >"$copies/as" <<'END'
#!/bin/bash
user=$((60000 + $1 * PMI_RANK))
exec setpriv --reuid=$user --regid=$user --clear-groups "${@:2}"
END
    chmod a+rx "$copies/as"
    cd "$copies"
    export LD_LIBRARY_PATH=$copies PATH=$copies:$PATH
    ./as 0 "${apart[@]}" true || skip "this machine refuses namespaces to users"

    check_work mpirun ./as 0 "${apart[@]}"
    for network in '' -n; do # Each is root to itself.
        check_ok mpirun -n 2 ./as 1 unshare -r -p -f --mount-proc $network contained fail
        check_output '^rank '{0,1}': .*another user'
    done
    if mpiexec.hydra --version | grep -E 'Version: +[34]\.' >/dev/null; then
        check_unmet mpiexec.hydra -n 2 ./as 1 "${apart[@]}"
        check_unmet mpiexec.hydra -n 2 ./as 1 unshare -U -n # Each is nobody to both.
    fi
    ;;
slurm)
    . "$TEST_ROOT/test/boot/support/slurm_cluster.sh"
    export SLURM_MPI_TYPE=pmi2
    check_work srun -N 1 "${apart[@]}"
    check_claims srun -N 1
    check_unmet srun -N 1 -n 2 "${sealed[@]}"
    ;;
esac
