# Sourced by the guests' build scripts, suites and linters. `toolchain NAME...` installs pinned tools
# under $WASMILL_TOOLS, once, and puts them on the PATH.

WASMILL_TOOLS=${WASMILL_TOOLS:-$HOME/.cache/wasmill}

# Runs the installer that follows on an empty folder, unless it has done so with the same arguments.
install_once() {
    local folder=$WASMILL_TOOLS/$1
    shift
    mkdir -p "$WASMILL_TOOLS"
    (
        flock 9
        [ "$(cat "$folder/.installed" 2>/dev/null)" = "$*" ] && exit
        rm -rf "$folder" && mkdir "$folder" && cd "$folder" && "$@" >&2 && echo "$*" >.installed
    ) 9>"$folder.lock"
}

pip_packages() {
    python3 -m venv venv && venv/bin/pip install --quiet --disable-pip-version-check "$@" || return
    # Only the tools go on the PATH, so that `python3` stays the machine's.
    mkdir bin
    for package in "$@"; do ln -s "$PWD/venv/bin/${package%%==*}" bin/; done
}

npm_packages() {
    npm install --prefix . --silent --no-audit --no-fund --save-exact "$@" && ln -s node_modules/.bin bin
}

debian_packages() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    local sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get update -qq >&2 &&
        $sudo apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" >&2
}

toolchain() {
    local name
    for name in "$@"; do
        case $name in
        python) install_once guest-python pip_packages componentize-py==0.25.1 ;;
        python-lint) install_once guest-python-lint pip_packages mypy==2.5.0 ;;
        js) install_once guest-js npm_packages componentize-qjs@0.5.0 esbuild@0.28.2 ;;
        js-lint)
            install_once guest-js-lint npm_packages \
                typescript@5.9.3 eslint@10.17.0 typescript-eslint@8.77.0
            ;;
        go) go version >/dev/null ;;
        c) debian_packages clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32 ;;
        *) echo "there is no toolchain named $name" >&2 && false ;;
        esac || return
        PATH=$WASMILL_TOOLS/guest-$name/bin:$PATH
    done
}
