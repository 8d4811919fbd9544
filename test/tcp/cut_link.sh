#!/bin/bash
# A link falls silent under several jobs. Whatever its ranks do, a job with a short timeout learns of
# it in that time, and one with a long timeout goes on when the link is back.
#
# uses: cut_off.c
# run: on=tcp
. "$TEST_ROOT/test/support/netns.sh"

doomed=(sending receiving testing getting first_contact last_message in_flight)
patient=(sending first_contact last_message finalizing in_flight)

# job NAME TIMEOUT ACTIVITY OUTCOME [FLAG]
job() {
    VERBATIM_TCP_TIMEOUT=$2 start "$1" mpirun --timeout 50 -n 2 "${@:5}" cut_off "$3" "$4"
}

job fatal 2s receiving aborts
job finalizing 2s finalizing survives --with-ft
job window_closed 2s window_closed fails --with-ft
for name in "${doomed[@]}"; do
    job "$name" 2s "$name" fails --with-ft
done
for name in "${patient[@]}"; do
    job "patient_$name" 40s "$name" survives
done
await_ready $((2 * ${#started[@]}))
netns-link cut
touch cut
SECONDS=0

for name in "${doomed[@]}" finalizing; do
    finish "$name"
done
finish window_closed 42
finish fatal 1
check [ $SECONDS -le 10 ]
check_output 'rank [01] on node[12].*MPI_Recv.*rank [01] on node[12].*VERBATIM_TCP_TIMEOUT'
check_equal "$(grep -c VERBATIM_TCP_TIMEOUT <<<"$output")" 1

netns-link mend
touch mended
for name in "${patient[@]}"; do
    finish "patient_$name"
done
