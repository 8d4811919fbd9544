# shellcheck shell=bash
# For tests that watch a job from outside.
. "$TEST_ROOT/test/support/check.sh"

# The job's processes are known by this variable.
mark=JOB_OF_TEST=$PWD

# start_job COMMAND...: in the background, with its output in job.out and its process id in $job.
start_job() {
    : >job.out
    env --default-signal "$mark" "$@" >>job.out 2>&1 &
    job=$!
}

has_printed() {
    [ "$(grep -Ec -- "$1" job.out)" -ge "${2:-1}" ]
}

job_processes() {
    { grep -lzxF "$mark" /proc/[0-9]*/environ 2>/dev/null || true; } | cut -d/ -f3
}

is_job_gone() {
    [ -z "$(job_processes)" ]
}

# finish_job CODE
finish_job() {
    status=0
    wait "$job" 2>/dev/null || status=$?
    output=$(<job.out)
    check_equal "$status" "$1"
    wait_until 10 is_job_gone
}

# check_job CODE COMMAND...: it ends with that code and leaves no process.
check_job() {
    start_job "${@:2}"
    finish_job "$1"
}

check_one_line() {
    check_equal "$(wc -l <<<"$output")" 1
    check_output "$1"
}

# Puts an ssh on PATH that runs its command here, as sshd would there: in a bare environment, by a
# shell, after a login script's chatter. Hosts named "down" and "mute" are as they say. So are all to an
# agent while there is a file "inner-down" or "inner-mute". Each login is a line
# "FROM TO" in the file "logins".
use_fake_ssh() {
    mkdir -p fake
    cat >fake/ssh <<EOF
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
cd '$PWD' && echo "\${FAKE_HOST-.} \$1" >>logins
[ "\$1" != down ] && [ ! -e "\${FAKE_HOST+inner}-down" ] || { [ -z "\${FAKE_HOST-}" ] || echo Denied >&2; exit 255; }
[ "\$1" != mute ] && [ ! -e "\${FAKE_HOST+inner}-mute" ] || exec sleep 600
printf 'Welcome to %s' "\$1"
cd / && exec env -i PATH='$PWD/fake:/usr/bin:/bin' FAKE_HOST="\$1" '$mark' sh -c "\$2"
EOF
    chmod +x fake/ssh
    PATH=$PWD/fake:$PATH
}

# agent_on HOST: its process, under that ssh.
agent_on() {
    local pid
    for pid in $(job_processes); do
        [ "$(<"/proc/$pid/comm")" != mpirun-agent ] || ! grep -qzx "FAKE_HOST=$1" "/proc/$pid/environ" ||
            echo "$pid"
    done
}

start_idle_job() {
    start_job "$@"
    wait_until 20 has_printed ready
}
