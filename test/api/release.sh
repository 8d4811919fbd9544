#!/bin/bash
# Each way to get Verbatim gives an installation that runs with the sources gone.
#
# run: on=host only=full sanitize=no limit=1200 args=tarball
# run: on=host only=full sanitize=no limit=1200 args=git
# run: on=host only=full sanitize=no limit=1200 args=debian
# run: on=host only=full sanitize=no limit=1200 args=rpm
# run: on=host only=full sanitize=no limit=1200 args=distcheck
. "$TEST_ROOT/test/support/check.sh"

export MAKEFLAGS=-j2
prefix=$PWD/prefix

clone() {
    git -C "$TEST_ROOT" rev-parse >/dev/null 2>&1 || skip "this is no git checkout"
    check_ok git clone "file://$TEST_ROOT" source
}

build_and_install() {
    check_ok env -C source ./configure --prefix="$prefix" "$@"
    check_ok make -C source install
}

from_tarball() {
    check_ok make -C "$TEST_BUILD" dist
    mkdir source banned
    tar -x --strip-components=1 -C source -f "$TEST_BUILD"/verbatim-*.tar.gz
    rm "$TEST_BUILD"/verbatim-*.tar.gz
    local tool
    for tool in python python3 python3.{9..20} aclocal{,-1.16,-1.17,-1.18} automake{,-1.16,-1.17,-1.18} \
        autoconf autoheader autom4te; do
        ln -s /bin/false "banned/$tool"
    done
    PATH=$PWD/banned:$PATH build_and_install CFLAGS=-O0
}

# This is also the build with clang.
from_git() {
    need_command clang
    clone
    check_ok source/autogen.sh
    build_and_install CC=clang --enable-werror
}

from_debian() {
    need_command dh
    clone
    check_ok env -C source DEB_BUILD_OPTIONS='noopt parallel=2' dpkg-buildpackage -b --no-sign
    check dpkg -x verbatim_*.deb root
    prefix=$PWD/root/usr/lib/verbatim
    check test -x root/usr/bin/mpirun.verbatim
}

configure_clone() {
    clone
    check_ok source/autogen.sh
    check_ok env -C source ./configure
}

# With --nodeps, since this need not be a system whose packages rpm knows.
from_rpm() {
    need_command rpmbuild
    configure_clone
    check_ok make -C source dist
    check_ok rpmbuild -tb --nodeps --define "_topdir $PWD/top" --define "_tmppath $PWD" \
        --define "_dbpath $PWD/database" --define 'optflags -O0' source/verbatim-*.tar.gz
    local package name
    package=$(echo top/RPMS/*/verbatim-[0-9]*.rpm)
    mkdir root
    rpm2archive - <"$package" | tar -xz -C root
    prefix=$(echo "$PWD"/root/usr/lib*/verbatim)

    check_ok rpm -qp --dbpath "$PWD/database" --provides "$package"
    check_no_output '\.so|pkgconfig'
    check_ok rpm -qp --dbpath "$PWD/database" --requires "$package"
    check_output '^libibverbs\.so'
    check_no_output verbatim
    while read -r name; do
        check_no_output "^$name"
    done < <(find "$prefix" -name '*.so*' -printf '%f\n')

    load_module "$PWD/root/usr/share/modulefiles" mpi/verbatim
    check_equal "$(command -v mpicc)" "$prefix/bin/mpicc"
    unset LD_LIBRARY_PATH
    rm -rf top
}

from_distcheck() {
    configure_clone
    check_ok make -C source distcheck DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0
    exit
}

"from_$1"
cp source/examples/hello.c .
rm -rf source
check_ok "$prefix/bin/mpicc" hello.c -o hello
check_ok "$prefix/bin/mpirun" -n 3 ./hello
check_output 'The ranks add up to 3'
