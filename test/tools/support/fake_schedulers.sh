# shellcheck shell=bash
# shellcheck disable=SC2016
# Stand-ins for the schedulers' starters, between the hosts of scripts/netns. Each is in a folder named
# after it, and treats input, environment and arguments as its source or manual says. It notes its
# arguments in the file "starts", and fails while there is a file "refuse".

# stand_in PROGRAM <BODY
stand_in() {
    mkdir -p "$1"
    {
        echo '#!/bin/bash'
        echo "cd '$PWD' && echo \"\$(hostname): $1 \$*\" >>starts && [ ! -e refuse ] || exit 1"
        cat
    } >"$1/$1"
    chmod +x "$1/$1"
}

# pbs_task LINE COMMAND...: no shell, no input, and only the job's own variables.
pbs_task='pbs_task() {
    host=$(sed -n "$(($1 + 1))p" "aux/$PBS_JOBID")
    exec on-host "$host" env -i "PATH=$PATH" "PBS_JOBCOOKIE=$(<cookie)" "PBS_NODENUM=$1" \
        "CUDA_VISIBLE_DEVICES=of-$host" STARTER=pbs "${@:2}" </dev/null
}'
stand_in pbs_tmrsh <<END
$pbs_task
line=\$(grep -nxm1 "\$1" "\$PBS_NODEFILE") || exit 255
pbs_task \$((\${line%:*} - 1)) "\${@:2}"
END
stand_in pbsdsh <<END
$pbs_task
[ "\$1 \$3" = '-n --' ] && pbs_task "\$2" "\${@:4}"
END

# A shell, and the caller's environment.
stand_in blaunch <<'END'
[ "$1" = -n ] || exit 1
export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES-of-$2} STARTER=lsf
exec on-host "$2" sh -c "${*:3}" </dev/null
END

# A shell, both streams, and only the job's own variables.
stand_in qrsh <<'END'
[ "$1" = -inherit ] || exit 1
exec on-host "$2" env -i "PATH=$PATH" "CUDA_VISIBLE_DEVICES=of-$2" STARTER=sge sh -c "${*:3}"
END

# No shell, and the caller's environment. The parent is the broker, which has the host's GPUs.
stand_in flux <<'END'
case $* in
'getattr security.owner') echo "${OWNER-$UID}" ;;
'hostlist --expand instance') echo node1 node2 node2 node3 ;;
'resource list --states=up --no-header --format={rlist}') echo "$RESOURCES" ;;
'exec --noinput --rank '*)
    hosts=(node1 node2 node2 node3)
    CUDA_VISIBLE_DEVICES=of-${hosts[$4]} STARTER=flux exec on-host "${hosts[$4]}" \
        sh -c 'env -u CUDA_VISIBLE_DEVICES "$@"; exit' sh ${CUDA_VISIBLE_DEVICES+"CUDA_VISIBLE_DEVICES=wrong"} "${@:5}"
    ;;
esac
END
