# shellcheck shell=bash

# Cuts the last output down to its advice, on one line.
advice() {
    output=$(sed -n '/^Advice/,$p' <<<"$output" | tr -s ' \n' ' ')
}

# advise MPIRUN-ARGUMENT...
advise() {
    check_ok mpirun --stats "$@"
    advice
}

# That the machine has too few processors is no fault of the job's.
check_no_advice() {
    check_output '^Advice - (The counters show no known trouble|Rank [0-9]+.s host has more ranks)'
}
