# shellcheck shell=bash
# Sourced by the other scripts: the virtual environment, and builds.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${ARMCORE_VENV:-$root/.venv}
python=$venv/bin/python
export PIP_DISABLE_PIP_VERSION_CHECK=1 ORT_DISABLE_TELEMETRY=1

say() { printf '== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }
fail() { echo "error: $*" >&2; exit 1; }

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2; return 1; }
}

# make_venv INTERPRETER FOLDER
make_venv() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "armcore needs Python 3.10 or later, and $1 is not that; set PYTHON to one"
    quietly "$1" -m venv "$2"
    quietly "$2/bin/python" -m pip install 'pip>=25.1'  # The first to read dependency groups.
}

# install_groups GROUP...: pyproject.toml's dependency groups, unless they are up to date.
install_groups() {
    local group
    if [[ ! -e $venv/ready ]]; then
        say "making $venv"
        make_venv "${PYTHON:-python3}" "$venv"
        touch "$venv/ready"
    fi
    for group; do
        [[ $venv/has-$group -nt $root/pyproject.toml ]] && continue
        say "installing the $group dependencies"
        quietly "$python" -m pip install --group "$root/pyproject.toml:$group"
        touch "$venv/has-$group"
    done
}

# build NAME COMMAND [OPTION...]: runs setup.py, with the results in build/NAME. Objects do not
# record their flags, so each kind of build needs a name of its own.
build() {
    local folder=build/$1
    shift
    (cd "$root" && quietly "$python" setup.py "$@" --build-lib "$folder" --build-temp "$folder/objects")
}

# The targets that this CPU can execute, slowest first, from the scheduler's own detection.
runnable_targets() {
    ARMCORE_TARGETS=portable ARMCORE_FAMILIES=target build native build_ext || return
    cd "$root/build/native/armcore/_native"
    "$python" -c 'import scheduler; print(*scheduler.runnable_targets())'
}

best_target() {
    local targets
    targets=$(runnable_targets) && echo "${targets##* }"
}

# build_in_place TARGETS
build_in_place() {
    say "building $1 (a few minutes, the first time)"
    ARMCORE_TARGETS=$1 build native build_ext --inplace
}

# copy_tests FOLDER: so that pytest, run there, cannot import the checkout's armcore.
copy_tests() {
    rm -rf "$1/tests"
    cp -R "$root/tests" "$root/pyproject.toml" "$1"
}
