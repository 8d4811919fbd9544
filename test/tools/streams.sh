#!/bin/bash
# Output arrives whole, in whole lines, also in files, and input reaches the chosen ranks:
# on this host and from another.
#
# run: on=host args=localhost
# run: on=host args=far
# run: on=host args=localhost:1,far:1,other:2
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
use_fake_ssh
mpirun=(mpirun --host "$1")

check_ok "${mpirun[@]}" -n 4 bash -c 'for i in {1..50}; do printf "$PMI_RANK-"; printf "%05000d" 0; echo "-$PMI_RANK"; done'
check_equal "$(awk -F- '{print $1, length($2), $3}' <<<"$output" | sort | uniq -c | xargs)" \
    '50 0 5000 0 50 1 5000 1 50 2 5000 2 50 3 5000 3'

"${mpirun[@]}" -n 2 --tag-output sh -c 'printf "one\ntwo\nend"; echo err >&2' >out 2>err
check_equal "$(sort out | paste -sd ,)" '[0] end,[0] one,[0] two,[1] end,[1] one,[1] two'
check_equal "$(sort err | paste -sd ,)" '[0] err,[1] err'

head -c 3000000 /dev/urandom >bytes
"${mpirun[@]}" -n 3 cat <bytes >copy
check cmp bytes copy
check_equal "$(echo hello | "${mpirun[@]}" -n 3 -l --stdin 2 cat)" '[2] hello'
check_equal "$(echo hello | "${mpirun[@]}" -n 3 --stdin none cat)" ''
check_equal "$(echo hi | "${mpirun[@]}" -n 4 -l -s 0,2-3 cat | sort | paste -sd ,)" '[0] hi,[2] hi,[3] hi'
# Rank 0 begins to read when the last has finished, and rank 1 never does.
"${mpirun[@]}" -n 4 --stdin all -outfile-pattern 'copy.%r' sh -c 'case $PMI_RANK in
    0) until [ -e read ]; do sleep 0.01; done; cat ;; 2) head -c 1 ;; 3) cat; touch read ;; esac' <bytes
check cmp bytes copy.0
check cmp bytes copy.3
check_equal "$(cat copy.1 copy.2 | wc -c)" 1
check_ok "${mpirun[@]}" -n 3 --stdin all head -c 0 </dev/zero
check_ok "${mpirun[@]}" -n 1 true </dev/zero
check_ok sh -c "exec ${mpirun[*]} -n 1 cat <&-"

both=(-n 2 sh -c 'echo out$PMI_RANK; echo err$PMI_RANK >&2')
check_files() {
    check_equal "$(cat "${@:2}" | paste -sd ' ')" "$1"
}
check_ok "${mpirun[@]}" --output-filename '100%r/o' "${both[@]}"
check_output '^'{out,err}{0,1}'$'
check_files 'out0 err0 out1 err1' 100%r/o/1/rank.{0,1}/std{out,err}
check_ok "${mpirun[@]}" --output-filename '100%r/o' -n 2 true
check_files '' 100%r/o/1/rank.{0,1}/std{out,err}
check_ok "${mpirun[@]}" --output tag,merge,file=log:nocopy "${both[@]}"
check_equal "$output" ''
check_files '[0] out0 [0] err0 [1] out1 [1] err1' log.1.{0,1}.out
check_ok "${mpirun[@]}" -outfile-pattern 'o.%g.%r' -errfile-pattern errors -prepend-pattern '%r%%' "${both[@]}"
check_equal "$output" ''
check_files '0%out0 1%out1 0%err0 1%err1' o.0.{0,1} <(sort errors)
check_status 1 "${mpirun[@]}" -outfile-pattern errors/%r -n 1 touch started
check_one_line 'cannot create errors/0: Not a directory'
check test ! -e started
check_job 1 "${mpirun[@]}" -outfile-pattern /dev/full -n 2 yes
check_one_line 'cannot write .*/dev/full: No space'
if is_full; then # More files than are kept open.
    check_ok "${mpirun[@]}" -n 300 --output dir=many:nocopy sh -c 'echo a; sleep 1; echo b'
    check_equal "$(cat many/1/rank.{000..299}/stdout | paste -sd '')" "$(printf 'ab%.0s' {1..300})"
fi
for flag in --timestamp-output -prepend-timestamp --output=timestamp; do
    before=$(date +%s)
    check_ok "${mpirun[@]}" $flag -l -n 1 printf 'a\nb\n'
    check_output '^\[[-0-9]{10} [:0-9]{8}\.[0-9]{3}\] \[0\] '{a,b}'$'
    check test "$(date -d "${output:1:19}" +%s)" -ge "$before" -a "$(date -d "${output:1:19}" +%s)" -le "$(date +%s)"
done

# What a rank pipes its output through may finish after it.
check_equal "$("${mpirun[@]}" -n 1 bash -c 'exec > >(sleep 0.3; cat); echo late')" late

# On a terminal, a prompt shows before its answer is typed.
mkfifo keys
exec 7<>keys
echo 'printf Name:; read -r name; echo "Hello $name"' >ask
start_job sh -c "exec script -qec '${mpirun[*]} -n 1 sh ask' /dev/null <keys"
wait_until 20 has_printed Name:
echo world >&7
finish_job 0
check_output 'Hello world'

# There the ranks have a terminal too, so their lines are not held back, and none is changed or lost.
cat >watched.py <<'END'
import os, sys
print("columns", os.get_terminal_size().columns, sys.stderr.isatty())
while not os.path.exists("seen"):
    os.sched_yield()
print("\t\n" * 20000 + "last")
END
start_job sh -c "exec script -qec 'stty cols 91 -opost; ${mpirun[*]} -n 1 python3 -ES watched.py 2>/dev/null' /dev/null <keys"
wait_until 20 has_printed 'columns 91 False'
touch seen
finish_job 0
check_equal "$output" "$(echo columns 91 False && printf '\t\n%.0s' {1..20000} && echo last)"
check_fails "${mpirun[@]}" -n 1 test -t 1
# Lines stay whole while the terminal is slow.
script -qec "stty -opost; ${mpirun[*]} -n 2 sh -c 'yes $(printf %0100d 0) | head -20000'" /dev/null <keys |
    { sleep 0.5 && cat; } >lines
check_equal "$(uniq -c lines | xargs)" "40000 $(printf %0100d 0)"

check_job 141 bash -o pipefail -c "${mpirun[*]} -n 2 yes | head -1"
check_equal "$output" y
check_job 1 sh -c "exec ${mpirun[*]} -n 2 yes >/dev/full"
check_one_line 'cannot write.*No space'

# A stalled reader holds the ranks back, but not a signal.
start_job sh -c "exec ${mpirun[*]} -n 2 sh -c 'echo >>started; exec yes' >keys"
wait_until 20 test -s started
sleep 0.3
check test "$(awk '/VmData/ {print $2}' "/proc/$job/status")" -lt 16384 -o -n "${ASAN_OPTIONS-}${TSAN_OPTIONS-}"
kill -TERM "$job"
kill -INT "$job"
wait "$job" 2>/dev/null || true
wait_until 10 is_job_gone
