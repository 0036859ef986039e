Name: spvload
Version: @VERSION@
Release: 1
Summary: Verify and cache the programs that OpenCL drivers build
License: MIT
AutoReqProv: no
Requires: glibc >= 2.28
Recommends: ocl-icd

# The files are ready as they are, and may be for another architecture.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w3.xzdio

%description
spvload builds SPIR-V and OpenCL C, proves that every kernel exists, and caches
only what passed. It has a command, an OpenCL layer for unchanged programs,
a C library, and a small HIP runtime with its compiler.

%install
cp -a %{tree}/. %{buildroot}

%files
%defattr(-, root, root)
/opt/spvload
/usr/bin/*
/usr/share/bash-completion/completions/*
/usr/share/doc/spvload
/usr/share/fish/vendor_completions.d/*
/usr/share/man/man1/*
/usr/share/zsh/site-functions/*
