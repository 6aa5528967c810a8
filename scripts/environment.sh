# Sourced by the run scripts. `use_environment FILE` activates a virtual environment that has Shardwright and the
# requirements in FILE, and installs only when they have changed. SHARDWRIGHT_VENV names another than .venv.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
    echo "$(basename "$0"): $1" >&2
    exit "${2:-1}"
}

find_python() {
    local candidate
    for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
        if "$candidate" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    fail "Python 3.11 to 3.13 is needed. Install it, or point PYTHON at it."
}

# `with_uv VENV ARGUMENTS...` runs that environment's uv, which reads none of pip's settings by itself.
with_uv() (
    venv=$1
    shift
    # In rising order of precedence.
    for section in global install :env:; do
        while IFS='=' read -r name value; do
            value=${value//\\n/ } && value=${value//\'/}
            case ${name#"$section."} in
                index-url) export UV_DEFAULT_INDEX=$value ;;
                extra-index-url) export UV_EXTRA_INDEX_URL=$value ;;
                find-links) export UV_FIND_LINKS=$(echo $value | tr ' ' ,) ;;
                trusted-host) export UV_INSECURE_HOST=$value ;;
                cert) export SSL_CERT_FILE=$value ;;
                proxy) export ALL_PROXY=$value ;;
                no-index | constraint | client-cert) exit 1 ;; # pip must do this install
            esac
        done <<<"${settings=$("$venv/bin/python" -m pip config list)}"
    done
    exec "$venv/bin/uv" "$@"
)

# uv takes seconds where pip takes minutes. Compiling every module is slow too, and most are never imported.
install_into() {
    local venv=$1 pip=("$1/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check)
    shift
    { [ -x "$venv/bin/uv" ] || "${pip[@]}" --only-binary :all: uv; } 2>/dev/null &&
        with_uv "$venv" pip install --quiet --python "$venv" "$@" 2>/dev/null || "${pip[@]}" "$@"
}

use_environment() {
    local venv=${SHARDWRIGHT_VENV:-$ROOT/.venv} python stamp
    stamp=$venv/installed-$(echo "$ROOT" | cat - "$1" "$ROOT/requirements.txt" "$ROOT/setup.py" | cksum | cut -d' ' -f1)
    # An environment that was named and has Shardwright is someone else's to keep up.
    if [ ! -e "$stamp" ] && ! [[ -n ${SHARDWRIGHT_VENV:-} && -x $venv/bin/shardwright ]]; then
        echo "Setting up $venv. The first time takes a minute or two." >&2
        if [ ! -x "$venv/bin/pip" ]; then
            python=$(find_python) || exit
            "$python" -m venv "$venv" || fail "Cannot make $venv. On Debian and Ubuntu, install python3-venv."
        fi
        install_into "$venv" -r "$1" -e "$ROOT" >&2 ||
            fail "The install failed. Put right what pip reports above, and run this again."
        touch "$stamp"
    fi
    export PATH="$venv/bin:$PATH"
}

# Sets ACCESS to those of a build's arguments that verify needs too, to reach the same store.
store_access() {
    ACCESS=()
    while [ $# -gt 0 ]; do
        case $1 in
            --s3_disable_ssl | --s3_*=* | --temp_location=*) ACCESS+=("$1") ;;
            --s3_* | --temp_location) ACCESS+=("$1" "$2") ;;
        esac
        shift
    done
}
