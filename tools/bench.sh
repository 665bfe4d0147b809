# shellcheck shell=bash
# ./dev bench: installs what the selected rows need, and runs bench/.

# selects PATTERN ARGUMENT...: whether these arguments of the bench select a row that matches. No
# row at all selects every one.
selects() {
    local word named=0 found=0
    for word in "${@:2}"; do
        # shellcheck disable=SC2254 # it is a pattern
        case $word in
        -h | --help) return 1 ;;
        $1) found=1 ;;
        [a-z]*) named=1 ;;
        esac
    done
    ((found || !named))
}

# The package as pip builds it for a user, beside NumPy alone, in build/pythons/unspool/.
need_bench_package() {
    local folder=build/pythons/unspool sources
    local pip=("$folder/bin/python" -I -m pip install --disable-pip-version-check)
    need_packages python3-dev python3-venv
    sources=$(find setup.py pyproject.toml configure.ac include src/core readers queues pipeline ingest \
        python -type f ! -name '*.pyc' ! -path '*.egg-info/*' -print0 | sort -z |
        xargs -0 sha256sum | sha256sum)
    [[ $(cat "$folder/complete" 2>/dev/null) != "$sources" ]] || return 0

    say "Installing the package into $folder/"
    quietly "${python[@]:?}" -m venv --clear "$folder"
    # Its own objects, so that none comes from a build with other flags.
    printf '[build]\nbuild_base = %s\n[egg_info]\negg_base = %s\n' "$folder"{,} >"$folder/setup.cfg"
    DIST_EXTRA_CONFIG=$folder/setup.cfg quietly env -u CFLAGS "${pip[@]}" .
    echo "$sources" >"$folder/complete"
}

# need_peer NAME INSTALLER PACKAGE...: exports UNSPOOL_NAME_PYTHON, a Python that has the packages:
# the one that it names already, or else one in build/pythons/NAME/. INSTALLER is conda or pip.
need_peer() {
    local variable=UNSPOOL_${1^^}_PYTHON folder=${root:?}/build/pythons/$1 packages=("${@:3}")
    [[ -z ${!variable-} ]] || return 0
    if [[ $(cat "$folder/complete" 2>/dev/null) != "${packages[*]}" ]]; then
        if [[ $2 == conda ]] && ! command -v micromamba >/dev/null; then
            say "Install micromamba, or set $variable to a Python that has ${packages[*]}"
            return 0
        fi
        say "Installing ${packages[*]} into build/pythons/$1/"
        rm -rf "$folder"
        if [[ $2 == conda ]]; then
            quietly micromamba create -y -p "$folder" --override-channels -c conda-forge \
                "${packages[@]}"
        else
            quietly "${python[@]:?}" -m venv "$folder"
            quietly "$folder/bin/python" -I -m pip install "${packages[@]}"
        fi
        echo "${packages[*]}" >"$folder/complete"
    fi
    export "$variable=$folder/bin/python"
}

dev_bench() {
    need_packages python3 time gzip isal lz4 zstd bible-kjv dict-gcide
    build_in build all
    if selects cell "$@"; then
        need_peer tensorflow1 conda python=3.7 tensorflow=1.14 'numpy<1.17' 'protobuf<3.21' gast=0.2.2
    fi
    if selects 'train-*' "$@" || selects cell "$@" || selects distributions "$@"; then
        need_torch || say "The rows beside PyTorch will have no peer"
    fi
    if selects 'python*' "$@"; then
        need_bench_package
    fi
    if selects bpe "$@"; then
        need_packages python3-venv
        need_peer tiktoken pip 'tiktoken>=0.9' numpy huggingface_hub
    fi
    if selects python-peers "$@"; then
        need_peer loaders conda python=3.12 'pytorch=2.10=cpu*' torchdata=0.11 datasets=5
        need_peer tensorflow conda python=3.12 tensorflow-cpu=2.19
        need_peer grain pip 'grain==0.2.19'
    fi
    "${python[@]:?}" -m bench "$@"
}
