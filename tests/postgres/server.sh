#!/usr/bin/env bash
# Runs PostgreSQL on loopback until standard input ends, and prints its scratch folder once it is ready.
#
# Usage: server.sh PORT
# The superuser is wasmill, with the password wasmill-secret. The folder holds server.log, ca.pem (which
# signs a certificate for 127.0.0.1 alone), and client.pem and client.key, with which `certified` logs in.
set -euo pipefail
version=18.6
tools=${WASMILL_TOOLS:-$HOME/.cache/wasmill}
command -v micromamba >/dev/null || { echo "fetching PostgreSQL needs micromamba; install it" >&2; exit 1; }

# PostgreSQL will not run as root, no other user can enter root's home, and conda's build cannot be moved.
# So only its packages are kept among the tools, and each run links them into a folder under /tmp.
folder=$(mktemp -d /tmp/wasmill-postgres.XXXXXX)
server=
stop() {
    if [ -n "$server" ]; then
        kill -QUIT "$server" 2>/dev/null || true
        wait "$server" 2>/dev/null || true
    fi
    rm -rf "$folder"
}
trap stop EXIT
trap exit INT TERM
programs=$folder/programs
mkdir -p "$tools"
(
    umask 022
    export MAMBA_REGISTER_ENVS=false
    flock "$tools/postgresql.lock" micromamba create --yes --quiet --root-prefix "$tools/postgresql" \
        --prefix "$programs" --channel conda-forge "postgresql=$version"
) </dev/null >&2
cd "$folder"

certify() {
    "$programs/bin/openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 \
        -keyout "$1.key" -out "$1.pem" "${@:2}" 2>>server.log
}
signed=(-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE)
certify ca -subj /CN=authority
certify stranger -subj /CN=stranger
certify server -subj /CN=server "${signed[@]}" -addext subjectAltName=IP:127.0.0.1
certify client -subj /CN=certified "${signed[@]}"
echo wasmill-secret >password
cat >hba.conf <<RULES
hostssl all certified 127.0.0.1/32 cert
host all certified 127.0.0.1/32 reject
host all all 127.0.0.1/32 scram-sha-256
RULES

as=()
if [ "$(id -u)" = 0 ]; then
    chown nobody . ./*.* password
    as=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

"${as[@]}" "$programs/bin/initdb" --pgdata data --username wasmill --pwfile password --auth scram-sha-256 \
    --encoding UTF8 --locale C --no-sync --set scram_iterations=16 >>server.log 2>&1 || { cat server.log >&2; exit 1; }
"${as[@]}" "$programs/bin/postgres" -D data -h 127.0.0.1 -p "$1" -c unix_socket_directories= \
    -c hba_file="$folder/hba.conf" -c fsync=off -c max_connections=200 -c jit=off -c ssl=on \
    -c ssl_ca_file="$folder/ca.pem" -c ssl_cert_file="$folder/server.pem" -c ssl_key_file="$folder/server.key" \
    >>server.log 2>&1 </dev/null &
server=$!
until grep -q "ready to accept connections" server.log; do
    kill -0 "$server" 2>/dev/null || { cat server.log >&2; exit 1; }
    sleep 0.1
done
echo "$folder"
read -r || true
