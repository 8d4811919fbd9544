#!/bin/bash
# Files of defaults: where they are found, what overrides them, and how their lines may be written.
#
# uses: print_radix.c examples/hello.c
# run: on=host
# shellcheck disable=SC2016
. "$TEST_ROOT/test/support/check.sh"

top=$(pwd -P)
mkdir -p moved/{bin,etc,lib} home/.config xdg links
cp "$TEST_BUILD"/bin/{mpirun,verbatim-info} moved/bin
cp "$TEST_BUILD/lib/libmpi_abi.so.1" moved/lib
ln -s ../moved/bin/verbatim-info links
ln -s ../moved/lib/libmpi_abi.so.1 links
unset VERBATIM_DEFAULTS XDG_CONFIG_HOME
export HOME=$top/home LD_LIBRARY_PATH=links # A relative folder, and a link within it.
PATH=$top/links:$top/moved/bin:$PATH
site=$top/moved/etc/verbatim.conf
user=$HOME/.config/verbatim.conf

check_radix() { # VALUE ORIGIN
    check_equal "$(print_radix)" "$1 $1"
    check_ok verbatim-info
    check_output "^  VERBATIM_COLL_RADIX=$1  \($2[,;]"
}
check_radix 4 default
check_output "^  $site: No such file" "^  prefix: $top/moved \(configured for /"
printf '# Ours.\nVERBATIM_COLL_RADIX=5\nVERBATIM_IB_MTU=1024\n' >"$site"
check_radix 5 "$site:2"
echo 'COLL_RADIX=6' >"$user"
check_radix 6 "$user:1"
check_output "VERBATIM_IB_MTU=1024  \($site:3, in place of \"auto\"" "^  $user: found"
echo 'COLL_RADIX=7' >xdg/verbatim.conf
XDG_CONFIG_HOME=$top/xdg check_radix 7 "$top/xdg/verbatim.conf:1"
XDG_CONFIG_HOME=xdg check_radix 6 "$user:1"
VERBATIM_COLL_RADIX=8 check_radix 8 environment
VERBATIM_COLL_RADIX='' check_radix 4 environment
VERBATIM_DEFAULTS=none check_radix 4 default
check_no_output 'is no setting'
VERBATIM_DEFAULTS=$user:$site check_radix 5 "$site:2"
check_equal "$(print_radix 9)" '6 9'
rm "$user"
HOME='' check_radix 5 "$site:2"

for text in 'COLL_RADIX=9' '\xef\xbb\xbfCOLL_RADIX=9\r\n' '\r\n # a\r\n\r\n\tverbatim_coll_radix\t= 9 \r\n' \
    'export VERBATIM_COLL_RADIX="9" # b\n' "Coll_Radix = '9'#c" '#\rCOLL_RADIX=9 # "d\r' \
    'COLL_RADIX\xc2\xa0=\xc2\xa09' 'COLL_RADIX=3\nTRANSPORT =\nCOLL_RADIX=9\n'; do
    printf '%b' "$text" >"$user"
    check_equal "$(print_radix)" '9 9'
done
printf '%s\n' 'NAME_DIRECTORY = /a b#c # d' "TRACE='\$x #y'" 'COLL_BCAST = binomial:-1k , KNOMIAL@4-' >"$user"
check_ok verbatim-info
check_output 'NAME_DIRECTORY=/a b#c  \(' 'TRACE=\$x #y  \(' 'COLL_BCAST=binomial:0-1K,knomial@4-  \('

check_refused() { # LINE CAUSE
    printf '# First.\r\n\r\n%s\r\nCOLL_RADIX=2\r\n' "$1" >"$user"
    check_fails env VERBATIM_COLL_RADIX=3 hello
    check_output "$user:3: $2.* Correct or remove that line"
}
check_refused 'COLL_RADIX=99' 'VERBATIM_COLL_RADIX is "99", but must be an integer from 2 to 16'
check_refused 'COLL_RADIX 9' '"COLL_RADIX 9" is neither NAME = VALUE nor a comment'
check_refused '[section]' '.* is neither'
check_refused 'TRACE="a' 'the quote " is never closed'
check_refused $'TRACE=\xe2\x80\x9ca\xe2\x80\x9d' 'the quotes are curly'
check_refused 'TRACE="a"b' '"b" follows the closing quote'
check_refused 'NAME_DIRECTORY=$HOME/names' '.* would not be expanded'
check_refused 'NAME_DIRECTORY=~/names' '.* would not be expanded'
check_refused 'COLL_BCAST=binomial:2-1' '.* ends before it starts'
check_refused 'DEFAULTS=none' 'VERBATIM_DEFAULTS works only in the environment'
check_refused 'TRANSPROT=shm' 'TRANSPROT is no setting. Did you mean VERBATIM_TRANSPORT\?'
check_status 1 verbatim-info
check_output "^Problem: $user:3: TRANSPROT is no setting"
echo 'COLL_RADIX=1' >"$user"
check_fails print_radix
check_output "MPI_T_init_thread: $user:1: "

printf '\xff\xfeA\0=\0' >"$user"
check_fails hello
check_output "cannot use $user: .*Save it as UTF-8"
rm "$user" && mkfifo "$user"
check_fails hello
check_output "cannot use $user: it is not a regular file"
rm "$user"
check_fails env VERBATIM_DEFAULTS=absent.conf hello
check_output 'VERBATIM_DEFAULTS names absent.conf: No such file'
check_fails env VERBATIM_DEFAULTS=/dev/zero hello
check_output 'over 1 MiB'

# Root reads any file, until it gives up the right to.
as_user=()
[ "$(id -u)" != 0 ] || as_user=(setpriv '--bounding-set=-dac_override,-dac_read_search')
touch "$user" && chmod 0 "$user"
check_fails "${as_user[@]}" hello
check_output "cannot read $user: Permission denied.*VERBATIM_DEFAULTS=none"
chmod 0 "$HOME"
check_equal "$("${as_user[@]}" print_radix)" '5 5'
chmod 700 "$HOME" && rm -f "$user"

# mpirun reads its own settings from the same file, and leaves the others to the ranks.
check_ok mpirun -n 2 print_radix
check_equal "$output" $'5 5\n5 5'
echo 'LAUNCH_TIMEOUT=soon' >"$site"
check_status 2 mpirun -n 1 true
check_output "$site:1: VERBATIM_LAUNCH_TIMEOUT is \"soon\""

if [ -e "$TEST_BUILD/lib/verbatim/mpich/libmpi.so.12" ]; then
    mkdir -p moved/lib/verbatim/mpich
    cp "$TEST_BUILD/lib/verbatim/mpich/libmpi.so.12" moved/lib/verbatim/mpich
    cc -o mpich -x c - -x none moved/lib/verbatim/mpich/libmpi.so.12 \
        <<<'int MPI_Init(int *, char ***); int main(void) { return MPI_Init(0, 0); }'
    check_fails env LD_LIBRARY_PATH=moved/lib/verbatim/mpich ./mpich
    check_output "$site:1: VERBATIM_LAUNCH_TIMEOUT is \"soon\""
fi
