#!/bin/bash
# mpirun in the jobs of a real Grid Engine.
#
# uses: scenario.c
# run: on=tcp hosts=3 only=full sanitize=no limit=300
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
. "$TEST_ROOT/test/tools/support/grid_engine_cluster.sh"

cat >where <<'END'
#!/bin/sh
echo "$PMI_RANK on $(hostname) by $(ps -o comm= $(ps -o ppid= $PPID)) in $TMPDIR, GPUs ${CUDA_VISIBLE_DEVICES-none}"
END
chmod +x where

# submit ENVIRONMENT OPTION... <SCRIPT
submit() {
    rm -f job.log
    qsub -cwd -j y -o job.log -v "PATH=$PATH,$mark,VERBATIM_DEFAULTS=none" -pe "$1" 4 "${@:2}" >/dev/null
}

# check_script ENVIRONMENT <SCRIPT
check_script() {
    local code=0
    { echo 'set -e' && cat; } | submit "$1" -sync y || code=$?
    output=$(<job.log)
    check_equal $code 0
}

head -c 3000000 /dev/urandom >bytes
for environment in tight launcher; do
    check_script $environment <<'END'
CUDA_VISIBLE_DEVICES=7 mpirun ./where
mpirun scenario ring
VERBATIM_LAUNCH_FANOUT=1 mpirun scenario ring
mpirun --host node3 cat <bytes >copy
END
    check_output '^0 on node1 .* GPUs 7$' "^[123] on "{node2,node3}" by qrsh_starter in .*/tmp/node[23]/.* GPUs none$"
    check_equal "$(grep -c ' on node2 ' <<<"$output") $(grep -c '^rank . of 4' <<<"$output")" '2 8'
    check_no_output 'ssh|could not start'
    check cmp bytes copy
done

check_script loose <<'END'
mpirun ./where
mpirun --launcher sge true || echo "code $?"
END
check_output '^0 on node1' "^[123] on node"{2,3} 'qrsh did not start an agent on node.*tries ssh' \
    'Check that "qrsh -inherit node. ' '^code 1$'

submit tight <<<'mpirun scenario idle'
wait_until 60 grep -qs ready job.log
check_ok qdel -u root
wait_until 30 is_job_gone
