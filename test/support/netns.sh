# shellcheck shell=bash
# For scripts that run jobs in the background, between the hosts of scripts/netns.
. "$TEST_ROOT/test/support/check.sh"

declare -A started
ready_count=0 interface_index=10
: >ready

# start NAME COMMAND...
start() {
    "${@:2}" >"$1.log" 2>&1 &
    started[$1]=$!
}

# finish NAME [CODE]: waits for it, and makes its output the last.
finish() {
    status=0
    wait "${started[$1]}" || status=$?
    output=$(<"$1.log")
    [ "$status" = "${2:-0}" ] || fail "$1 gave exit code $status"
}

are_ready() {
    output=$(cat ./*.log)
    [ "$(wc -l <ready)" -ge "$1" ]
}

# await_ready COUNT: until so many more processes have called say_ready.
await_ready() {
    wait_until 50 are_ready $((ready_count += $1))
}

# ports_of HOST: the TCP and UDP ports that are open there.
ports_of() {
    ss -N "$1" -Hlntu | awk '{ sub(/.*:/, "", $5); print $5 }' | sort -n | xargs
}

# host_has HOST LINE...: each line is a command of ip.
host_has() {
    printf '%s\n' "${@:2}" | ip -n "$1" -batch -
}

# join NAME HOST ADDRESS HOST ADDRESS: a link between the two, which the kernel lists ahead of eth0.
join() {
    ((interface_index += 2))
    ip link add "$1" netns "$2" index "$interface_index" type veth peer name "$1" netns "$4" index $((interface_index + 1))
    host_has "$2" "address add $3 dev $1 nodad" "link set $1 up" 2>/dev/null
    host_has "$4" "address add $5 dev $1 nodad" "link set $1 up" 2>/dev/null
}

# dead_end NAME HOST ADDRESS: an interface that is up and leads nowhere.
dead_end() {
    ((interface_index += 2))
    host_has "$2" "link add $1 index $interface_index type veth peer name $1-end index $((interface_index + 1))" \
        "address add $3 dev $1" "link set $1 up" "link set $1-end up"
}
