#!/bin/bash
# mpirun across hosts, with stand-ins for ssh and srun: placement, what travels, and lost hosts.
#
# uses: scenario.c interceptor.c
# run: on=ib device=mlx5
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
use_fake_ssh
unset VERBATIM_TRANSPORT

where=(sh -c 'echo $PMI_RANK ${FAKE_HOST-.}')
check_placed() {
    check_ok mpirun "${@:2}" "${where[@]}"
    check_equal "$(sort -n <<<"$output" | cut -d' ' -f2 | paste -sd '')" "$1"
}
check_placed ab --host a,b
check_placed aaabb --host a,b -n 5
check_placed aab -H a,a,b
check_placed aabaab -hosts a:2,b:1 -n 6
check_placed aabb --host a,b -ppn 2
check_placed aab --host a:8,b:8 --map-by ppr:2:node -n 3
check_placed ababa --host a:3,b:2 --map-by node
check_placed ..a --host "localhost,$(hostname),a"
check_placed bba --host b -n 2 "${where[@]}" : --host a
printf 'a slots=2 max_slots=8\n# spare\nb:1\n' >hostfile
check_placed aab --hostfile hostfile
PBS_NODEFILE=hostfile check_placed aab
SLURM_JOB_NODELIST='n[8-10]' SLURM_TASKS_PER_NODE='1(x2),2' check_placed n8n9n10n10 --launcher ssh

awkward=("a  b" "it's" '"$HOME"' '`id`;*' '' $'two\nlines' "\\")
check_ok env GIVEN="${awkward[*]}" HOSTNAME=here mpirun --host a -x EXTRA='$x y' \
    sh -c 'printf "[%s]" "$@" "$GIVEN" "$EXTRA" "$PWD" "${HOSTNAME-}"' sh "${awkward[@]}"
check_equal "$output" "$(printf '[%s]' "${awkward[@]}" "${awkward[*]}" '$x y' "$PWD" '')"
mkdir "it's \$here"
cp "$TEST_BUILD/bin/mpirun" "it's \$here"
check_ok "it's \$here/mpirun" --ssh "$PWD/fake/ssh -q" --host a true

check_ok mpirun --host localhost:1,a:2 scenario ring
check_output '^rank 0 of 3, .* 1 on its host' '^rank '{1,2}' of 3, .* 2 on its host'
check_ok mpirun -n 1 scenario spawn 2 a,b
check_output '^child '{0,1}' of 2 has 1 parents'
check_ok scenario spawn 2 a,b
check_output '^child '{0,1}' of 2 has 1 parents'
check_job 3 mpirun --host a,b scenario exit 3
check_one_line 'rank 1 on b exited with code 3'

check_job 1 mpirun --host a,down,mute sleep 60
check_one_line 'rank 1 on down .*"ssh down .*--version"'
check_job 1 env VERBATIM_LAUNCH_TIMEOUT=200ms mpirun --host mute true
check_one_line 'rank 0 on mute .*no agent came up'

start_idle_job mpirun --host a,b scenario idle
kill -KILL "$job"
finish_job 137
start_idle_job mpirun --host a,b scenario idle
kill -KILL "$(agent_on b)"
finish_job 1
check_output "rank 1 on b is lost: the connection"
start_idle_job mpirun --with-ft --host a,b scenario idle 0 recv survive
kill -KILL "$(agent_on b)"
finish_job 0
check_output 'b is lost with 1 rank' 'rank 0 survives'

# A silent host is given up, and so is a silent mpirun, unless it said that it would stop.
start_idle_job env VERBATIM_LAUNCH_TIMEOUT=2s mpirun --host b scenario idle
agent=$(agent_on b)
kill -STOP "$agent"
wait_until 20 has_printed 'rank 0 on b is lost: its host has stopped answering'
kill -CONT "$agent"
finish_job 1

if is_full; then
    start_idle_job env VERBATIM_LAUNCH_TIMEOUT=2s mpirun --host b scenario idle
    kill -TSTP "$job"
    sleep 4
    kill -CONT "$job"
    sleep 1
    check test -n "$(agent_on b)"
    kill -STOP "$job" # Unlike Ctrl-Z, this tells the agent nothing.
    has_agent_quit() {
        [ -z "$(agent_on b)" ]
    }
    wait_until 20 has_agent_quit
    kill -CONT "$job"
    finish_job 1
fi

# This srun first has an impostor come between an agent and mpirun.
cat >fake/srun <<'EOF'
#!/bin/bash
export FAKE_HOST=a SLURMD_NODENAME=a SLURM_LAUNCH_NODE_IPADDR=127.0.0.1
interceptor "${@: -3}" && touch withstood
exec 3<>"/dev/tcp/127.0.0.1/${*: -1}" # One that says nothing holds nobody up.
echo "$*" >arguments
echo "$MPIRUN_KEY" >key
exec "${@: -3}"
EOF
chmod +x fake/srun
check_placed aa --launcher srun --host a:2
check test -e withstood
check_equal "$(wc -c <key)" 33
check_fails grep -Ff key arguments

# mpirun's own port keeps to the range that is for firewalls, which lies below the kernel's.
check_placed a --launcher srun --host a -genv MPIEXEC_PORT_RANGE 29100:29199
check grep -q ' --agent 291[0-9][0-9]$' arguments
check_fails env VERBATIM_TCP_PORTS=many mpirun --launcher srun --host a true
check_output 'VERBATIM_TCP_PORTS is "many"'
