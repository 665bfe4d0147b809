# shellcheck shell=bash
# What every command of ./dev starts with: packages and build folders.

jobs=$(nproc)
# With a prefix, Python ignores the bytecode that it came with. If it could not write its own, it
# would compile the standard library at every start.
export PYTHONPYCACHEPREFIX=${root:?}/build/cache/python
unset PYTHONDONTWRITEBYTECODE
# libtool is a long script that runs for every file, and dash reads it in half of bash's time.
export CONFIG_SHELL=/bin/sh

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    printf 'dev: %s\n' "$*" >&2
    exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$output" | tail -n 200 >&2
    die "failed: $*"
}

# Debian's own, which is the one that sees the python3-* packages.
# shellcheck disable=SC2034 # the other scripts use it
python=(/usr/bin/python3 -s)
unset PYTHONHOME PYTHONPATH
# What `make python-package` needs.
# shellcheck disable=SC2034
extension_packages=(python3-dev python3-numpy)

# need_packages PACKAGE...: these, and the ones that the build needs.
need_packages() {
    local wanted=(gcc libc6-dev make autoconf automake libtool pkgconf zlib1g-dev liblz4-dev
        libzstd-dev libxxhash-dev libutf8proc-dev libopenblas-dev libjansson-dev libcmocka-dev
        libprotobuf-c-dev protobuf-c-compiler libisal-dev libpcre2-dev "$@")
    local missing=() admin=() package
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        die "this is not a Debian system. Install its equivalents of: ${wanted[*]}
Then build with: autoreconf -i && ./configure && make check"
    fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f='<${db:Status-Status}>' "$package" 2>/dev/null) == *'<installed>'* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        admin=(sudo)
    fi
    say "Installing ${missing[*]}"
    {
        flock 9 # .ci/run has two commands going at once
        # One unreachable source fails the update, though the others may have all that we need.
        "${admin[@]}" apt-get -qq update || true
        quietly "${admin[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y \
            -o DPkg::Lock::Timeout=120 --no-install-recommends install "${missing[@]}"
    } 9<"$root/dev"
}

# Exports UNSPOOL_TORCH_PYTHON, a Python that has PyTorch: the one that it names already, or else
# conda-forge's CPU build in build/torch/. Returns 1 if there is no micromamba to install that.
need_torch() {
    local folder=$root/build/torch
    [[ -z ${UNSPOOL_TORCH_PYTHON-} ]] || return 0
    if [[ ! -e $folder/complete ]]; then
        if ! command -v micromamba >/dev/null; then
            say "Install micromamba, or set UNSPOOL_TORCH_PYTHON to a Python that has PyTorch"
            return 1
        fi
        say "Installing PyTorch into build/torch/"
        rm -rf "$folder"
        quietly micromamba create -y --no-pyc -p "$folder" --override-channels -c conda-forge \
            python=3.12 'pytorch=2.10=cpu*' torchdata numpy pip
        touch "$folder/complete"
    fi
    export UNSPOOL_TORCH_PYTHON=$folder/bin/python
}

# build_in FOLDER TARGETS [CFLAGS]: compiler warnings are all that it shows. A folder keeps its
# flags until others are given, here or in the environment.
build_in() {
    local folder=$1 flags=${3-${CFLAGS-}} targets up
    read -ra targets <<<"$2"
    say "Building in $folder/"
    [[ -x configure && -f Makefile.in ]] || quietly autoreconf -i
    mkdir -p "$folder"
    if [[ ! -f $folder/Makefile ]] ||
        { [[ $flags ]] && ! grep -qxF "CFLAGS = $flags" "$folder/Makefile"; }; then
        # A relative path, because automake refuses one that holds a space.
        up=$(realpath --relative-to="$folder" .)
        quietly env -C "$folder" "$up/configure" ${flags:+"CFLAGS=$flags"}
        quietly make -C "$folder" clean
    fi
    quietly make -C "$folder" am--refresh
    make -s -C "$folder" -j"$jobs" "${targets[@]}" >/dev/null || die "the build in $folder/ failed"
}
