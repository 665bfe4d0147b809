# shellcheck shell=bash
# ./dev interop: the package and the command with real PyTorch, torchrun, JAX and Open MPI.

# From 1.0, tokenizers cannot train.
interop_packages=(pytest pytest-timeout 'torchdata>=0.11' 'jax>=0.4.30' 'tokenizers>=0.20,<1'
    safetensors 'setuptools>=70.1')

# A virtual environment that also sees PyTorch's packages, so that nothing is installed among them.
need_interop_python() {
    local folder=${root:?}/build/interop sites own
    local wanted="${UNSPOOL_TORCH_PYTHON:?} ${interop_packages[*]}"
    interop_python=$folder/bin/python
    interop_pip=("$interop_python" -m pip install --no-compile --disable-pip-version-check)
    [[ $(cat "$folder/complete" 2>/dev/null) != "$wanted" ]] || return 0

    say "Installing ${interop_packages[*]} into build/interop/"
    quietly "$UNSPOOL_TORCH_PYTHON" -m venv --clear --without-pip "$folder"
    sites='import site; print(*site.getsitepackages(), sep="\n")'
    own=$("$interop_python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    "$UNSPOOL_TORCH_PYTHON" -c "$sites" >"$own/torch.pth"
    # Python's collector would take a fifth of the time that importing PyTorch takes.
    echo 'import gc; gc.set_threshold(200_000)' >"$own/collector.pth"
    quietly "${interop_pip[@]}" "${interop_packages[@]}"
    echo "$wanted" >"$folder/complete"
}

# Without optimisation, to be quick, and so in a folder that a user's pip install will not reuse.
install_package() {
    local folder=${root:?}/build/interop/setuptools
    say "Installing the package with pip"
    mkdir -p "$folder"
    printf '[build]\nbuild_base = %s\n[egg_info]\negg_base = %s\n' \
        build/interop/setuptools{,} >"$folder/setup.cfg"
    DIST_EXTRA_CONFIG=$folder/setup.cfg CFLAGS=-O0 quietly "${interop_pip[@]}" \
        --no-build-isolation --no-deps --force-reinstall .
}

# interop [PYTEST_ARGUMENT...]
dev_interop() {
    local results=${root:?}/build/results/interop
    rm -rf "$results"
    need_packages python3 openmpi-bin iso-codes
    build_in build all
    # With a prefix, Python would not use the bytecode that PyTorch comes with.
    unset PYTHONPYCACHEPREFIX
    need_torch || die "./dev interop needs PyTorch"
    need_interop_python
    install_package

    # Idle threads sleep, and do not spin on the cores that the other ranks need.
    local -x OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive
    say "Testing: interop"
    mkdir -p "$results"
    UNSPOOL=$root/build/unspool "$interop_python" -B -m pytest -q --no-header \
        --junitxml="$results/pytest.xml" tests/interop "$@" </dev/null || true
    "${python[@]:?}" tools/tally.py "$results"
}
