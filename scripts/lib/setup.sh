# shellcheck shell=bash
# Set-up that the scripts share. Source it from the project's root.

drivers=${SPVLOAD_DRIVERS_DIR:-$PWD/.drivers}
target=${CARGO_TARGET_DIR:-$PWD/target}
export SPVLOAD_DRIVERS_DIR=$drivers

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# shows "TEXT|TEXT..." COMMAND...: runs a command, and looks for each text in what it prints.
shows() {
    local output text texts
    output=$("${@:2}" 2>&1) || true
    IFS='|' read -ra texts <<<"$1"
    for text in "${texts[@]}"; do
        [[ $output == *"$text"* ]] || die "${*:2} did not print \"$text\", but:"$'\n'"$output"
    done
}

# Installs Debian packages as root, and names the missing ones otherwise.
need_packages() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || die "system packages are missing. Run: sudo apt-get install ${missing[*]}"
    say "downloading system packages: ${missing[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
    command -v cargo >/dev/null || die "cargo is not on PATH. Install Rust 1.89 or later."
    command -v cc >/dev/null || need_packages gcc libc6-dev
}

# need_venv NAME PACKAGE...: a Python environment at $drivers/NAME.
need_venv() {
    local home=$drivers/$1
    shift
    [[ $(cat "$home/installed" 2>/dev/null) == "$*" ]] && return 0
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    say "downloading from PyPI into $home: $*"
    python3 -m venv --clear "$home"
    "$home/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$*" >"$home/installed"
}

# need_conda NAME PACKAGE...: a conda-forge environment at $drivers/NAME.
need_conda() {
    local home=$drivers/$1 conda
    shift
    [[ ! -e $home/installed ]] || return 0
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "$1 comes from conda-forge. Put micromamba, mamba or conda on PATH."
    say "downloading from conda-forge into $home: $*"
    rm -rf "$home"
    "$conda" create --yes --quiet --prefix "$home" --override-channels -c conda-forge "$@" >/dev/null
    touch "$home/installed"
}

# Each driver gets a folder of its own, to be named in OCL_ICD_VENDORS.
write_icd() {
    mkdir -p "$drivers/icd/$1"
    echo "$2" >"$drivers/icd/$1/$1.icd"
}

install_intel() {
    [[ $(uname -m) == x86_64 ]] ||
        die "Intel's CPU runtime needs x86-64. Install an OpenCL driver that takes SPIR-V, such as PoCL 7."
    need_venv intel intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1
    write_icd intel "$drivers/intel/lib/libintelocl.so"
}

# Also brings llvm-spirv 19 and a recent spirv-val, which Debian 12 lacks.
install_pocl() {
    need_conda pocl pocl-cpu=7.1 llvm-spirv-19 spirv-tools
    write_icd pocl "$(cat "$drivers"/pocl/etc/OpenCL/vendors/pocl*.icd)"
    mkdir -p "$drivers/bin"
    ln -sf ../pocl/bin/llvm-spirv-19 "$drivers/bin/llvm-spirv"
    ln -sf ../pocl/bin/spirv-val ../pocl/bin/spirv-as "$drivers/bin"
    export PATH=$drivers/bin:$PATH
}

# Clover has only clCreateProgramWithILKHR, and Rusticl 22.3 takes no SPIR-V.
install_mesa() {
    need_packages mesa-opencl-icd
    write_icd clover libMesaOpenCL.so.1
    write_icd rusticl22 libRusticlOpenCL.so.1
}

# unpack_debian FOLDER ARCHITECTURE SUITE PACKAGE...: packages from another Debian suite, with all that
# they depend on. apt keeps its state in the folder, so this needs no root and changes nothing else.
unpack_debian() {
    [[ $(cat "$1/installed" 2>/dev/null) != "${*:2}" ]] || return 0
    say "downloading from Debian's $3 into $1, for $2: ${*:4}"
    [[ $(apt-get indextargets 'Label: Debian') ]] || apt-get update -qq
    local state=$1/apt mirror package suite
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    rm -rf "$1"
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    for suite in "${3%-backports}" "$3"; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done | uniq >"$state/sources.list"
    {
        echo "Dir::Etc::SourceList \"$state/sources.list\"; Dir::Etc::SourceParts \"-\";"
        echo "Dir::State \"$state\"; Dir::State::status \"$state/status\"; Dir::Cache \"$state\";"
        echo "APT::Architecture \"$2\"; APT::Architectures \"$2\"; APT::Sandbox::User \"$(id -un)\";"
        echo "#clear APT::Update::Post-Invoke;"
        echo "#clear APT::Update::Post-Invoke-Success;"
    } >"$state/conf"
    apt-get -c "$state/conf" -qq update
    apt-get -c "$state/conf" -qq install --download-only --no-install-recommends -t "$3" "${@:4}"
    for package in "$state"/archives/*.deb; do
        dpkg -x "$package" "$1"
    done
    rm -r "$state"
    ln -s usr/lib "$1/lib"
    echo "${*:2}" >"$1/installed"
}

# unpack_rusticl FOLDER ARCHITECTURE SUITE [PACKAGE]...
unpack_rusticl() { unpack_debian "$1" "$2" "$3" mesa-opencl-icd ocl-icd-libopencl1 "${@:4}"; }

# The compiler of Intel's GPU driver. It needs a newer C library, so a script starts it with its own.
install_ocloc() {
    local home=$drivers/ocloc
    local libraries=$home/usr/lib/x86_64-linux-gnu
    unpack_debian "$home" amd64 forky intel-ocloc libigc2 libigdfcl2
    mkdir -p "$drivers/bin"
    printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' \
        "$libraries/ld-linux-x86-64.so.2" "$libraries" "$home"/usr/bin/ocloc* >"$drivers/bin/ocloc"
    chmod +x "$drivers/bin/ocloc"
}

# install_foreign_mesa NAME SUITE [PACKAGE]...: only programs that scripts/with-rusticl starts can load it.
install_foreign_mesa() {
    # It reads its built-in functions from this package's folder, which the script mounts over.
    need_packages libclc-15
    local home=$drivers/$1 libraries=/usr/lib/$HOSTTYPE-linux-gnu path
    unpack_rusticl "$home" "$(dpkg --print-architecture)" "${@:2}"
    for path in /usr/lib/clc "$libraries"/{libc.so.6,libm.so.6} "$libraries"/ld-linux-*.so.?; do
        echo "${home// /\\040}$path $path none bind"
    done >"$home/fstab"
    write_icd "$1" "$home$libraries/libRusticlOpenCL.so.1"
}

# Mesa 25.0, on the CPU.
install_rusticl() { install_foreign_mesa rusticl trixie; }

# Mesa 26.1, through its Vulkan driver for the CPU. Like a GPU under Mesa, it has no SVM.
# The shims are for verify --compile-for.
install_zink() { install_foreign_mesa zink trixie-backports mesa-vulkan-drivers libvulkan1 mesa-drm-shim; }

# Mesa 26.1 for aarch64. Only scripts/with-panfrost can run it.
install_panfrost() {
    need_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    unpack_rusticl "$drivers/panfrost" arm64 trixie-backports mesa-drm-shim
    aarch64-linux-gnu-gcc -O1 -shared -fPIC tests/programs/emulated_mali.c -o "$drivers/panfrost/emulated_mali.so"
    write_icd panfrost libRusticlOpenCL.so.1
}

install_rust_for_arm() {
    need_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    need_conda rust-arm64 rust=1.94 rust-std-aarch64-unknown-linux-gnu=1.94
}

# Cross-builds the workspace for aarch64, and sets $arm to the folder that has the result.
build_for_arm() {
    local triple=aarch64-unknown-linux-gnu
    install_rust_for_arm
    # Without any optimisation, large modules take minutes under emulation.
    PATH=$drivers/rust-arm64/bin:$PATH CARGO_TARGET_DIR=$target/arm64 CARGO_PROFILE_DEV_OPT_LEVEL=1 \
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
        cargo build --quiet --locked --target "$triple" --workspace --lib --bins --examples
    export arm=$target/arm64/$triple/debug
}

install_hip_compiler() {
    need_packages clang-19 clang-tools-19 llvm-19 g++
    install_pocl
}

# Unpacks the distribution's ICD loader into $drivers, for a system that has none. apt keeps its state
# there too, so this needs no root. The loader in Intel's runtime is no substitute: it has no rpath to
# the libraries that it needs, and it does not accept spvload's layer.
use_own_icd_loader() {
    local home=$drivers/icd-loader
    if [[ ! -e $home/libOpenCL.so.1 ]]; then
        command -v apt-get >/dev/null || die "there is no OpenCL ICD loader. Install your distribution's ocl-icd package."
        say "downloading into $home: ocl-icd-libopencl1"
        rm -rf "$home"
        mkdir -p "$home/apt/partial"
        home=$(realpath "$home")
        local apt=(apt-get -qq -o "Dir::State::Lists=$home/apt" -o "Dir::Cache=$home/apt" -o "APT::Sandbox::User=$(id -un)")
        (cd "$home/apt" && "${apt[@]}" update && "${apt[@]}" download ocl-icd-libopencl1) ||
            die "there is no OpenCL ICD loader. Run: sudo apt-get install ocl-icd-libopencl1"
        dpkg -x "$home"/apt/ocl-icd-libopencl1_*.deb "$home/apt/unpacked"
        cp "$home"/apt/unpacked/usr/lib/*/libOpenCL.so.1 "$home"
        rm -r "$home/apt"
    fi
    export OPENCL_DYLIB_PATH=$home/libOpenCL.so.1
}

# choose_driver SPVLOAD FEATURE...: keeps an installed driver whose first SPIR-V device has the
# features, or else installs Intel's. Sets $driver to "system" or "intel".
choose_driver() {
    local spvload=$1
    shift
    driver=system
    if { "$spvload" devices --json 2>/dev/null || true; } | python3 -c '
import json, sys
able = [d for d in json.load(sys.stdin)["devices"] if d["takes_spirv"]]
sys.exit(not (able and set(sys.argv[1:]) <= set(able[0]["features"])))' "$@"; then
        say "using the installed OpenCL driver"
        return 0
    fi
    say "no suitable OpenCL driver is installed: using Intel's CPU runtime (about 1 GB on disk)"
    install_intel
    driver=intel
    export OCL_ICD_VENDORS=$drivers/icd/intel
    PATH=$PATH:/sbin ldconfig -p | grep 'libOpenCL\.so\.1' >/dev/null || use_own_icd_loader
    export driver target
}
