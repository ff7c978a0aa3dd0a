# What the scripts in this folder share. Each runs one server on loopback until standard input ends.
# It prints the server's endpoint when that is ready. Each line of input then names a bucket, which
# the script creates and echoes.
set -euo pipefail
tools=${WASMILL_TOOLS:-$HOME/.cache/wasmill}
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || { kill -KILL "$server"; wait "$server"; } 2>/dev/null || true; rm -rf "$work"' EXIT
export no_proxy=127.0.0.1

need() {
    command -v "$1" >/dev/null || { echo "$(basename "$0") needs $1; install it" >&2; exit 1; }
}

# install_once FOLDER COMMAND...: runs the command unless it has filled the folder before.
install_once() {
    local folder=$1
    shift
    mkdir -p "$tools"
    (
        flock 9
        [ -e "$folder/.complete" ] || { rm -rf "$folder" && "$@" >&2 </dev/null && touch "$folder/.complete"; }
    ) 9>"$folder.lock"
}

# Below the range from which the kernel gives out ports, so that none is taken before the server binds it.
free_ports() {
    python3 - "$1" <<'PYTHON'
import random, socket, sys
ports: list[int] = []
for port in random.sample(range(10_000, 30_000), 1000):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
            ports.append(port)
        except OSError:
            pass
print(*ports[: int(sys.argv[1])])
PYTHON
}

start() {
    "$@" >"$work/log" 2>&1 </dev/null &
    server=$!
}

# Repeats a command until it succeeds, unless the server dies first.
await() {
    local deadline=$((SECONDS + 300))
    until "$@" >/dev/null 2>&1; do
        if ! kill -0 "$server" 2>/dev/null || [ "$SECONDS" -gt "$deadline" ]; then
            echo "$(basename "$0"): the server does not answer" >&2
            tail -n 30 "$work/log" >&2
            exit 1
        fi
        sleep 0.3
    done
}

# serve ENDPOINT COMMAND: the command creates a bucket.
serve() {
    echo "$1"
    while read -r bucket; do
        await "$2" "$bucket"
        echo "$bucket"
    done
}
