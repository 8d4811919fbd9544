# Build with: rpmbuild -tb verbatim-VERSION.tar.gz

%global home %{_libdir}/%{name}
%global modules %{_datadir}/modulefiles/mpi

# The libraries are private, and some have the names of MPICH's and Open MPI's.
%global __provides_exclude_from ^%{home}/
%global __requires_exclude ^(libmpi|libopen-|libverbatim|pkgconfig.verbatim)

# The test suite does not cover link-time optimisation.
%global _lto_cflags %{nil}

Name:           verbatim
Version:        0.1.0
Release:        1%{?dist}
Summary:        MPI library on InfiniBand verbs, shared memory and TCP
License:        MIT
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc gcc-c++ gcc-gfortran make pkgconfig
BuildRequires:  elfutils-devel
BuildRequires:  hwloc-devel >= 2.1
BuildRequires:  pmix-devel
BuildRequires:  rdma-core-devel >= 35
BuildRequires:  valgrind-devel
# Fedora and EPEL have the first, and Slurm's own packages the second.
BuildRequires:  slurm-devel (slurm-pmi-devel or slurm-libpmi)
Requires:       environment(modules)
Recommends:     gcc gcc-c++ gcc-gfortran openssh-clients pmix

%description
An implementation of MPI 5.0 on the standard ABI, with its compiler wrappers
and launcher. It also runs programs that were built with MPICH or Open MPI.

It lives in %{home}, beside any other MPI.
"module load mpi/verbatim" selects it.

%prep
%autosetup

%build
%configure --prefix=%{home} --exec-prefix=%{home} --bindir=%{home}/bin --libdir=%{home}/lib \
    --includedir=%{home}/include --datadir=%{home}/share --mandir=%{home}/share/man
%make_build

%install
%make_install moduledir=%{modules}/%{name}

%files
%license LICENSE
%doc CHANGELOG.md README.md docs
%{home}/
%dir %{modules}
%{modules}/%{name}/

%changelog
* Fri Dec 25 2026 The Verbatim developers <verbatim@example.invalid> - 0.1.0-1
- First release.
