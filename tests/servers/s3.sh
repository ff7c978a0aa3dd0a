#!/usr/bin/env bash
# SeaweedFS as an S3 server; see common.sh. The access key is test-key, and its secret is test-secret.
# A bucket whose name starts with `open` also takes unsigned requests.
. "$(dirname "$0")/common.sh"
need curl

home=$tools/seaweedfs-4.18
install() {
    need micromamba
    micromamba create --quiet --yes --prefix "$home" --override-channels --channel conda-forge seaweedfs=4.18
}
install_once "$home" install

cd "$work"
cat >identities.json <<'JSON'
{"identities": [
  {"name": "test", "actions": ["Admin", "Read", "Write", "List"],
   "credentials": [{"accessKey": "test-key", "secretKey": "test-secret"}]},
  {"name": "anonymous", "actions": ["Read:open*", "Write:open*", "List:open*"]}]}
JSON
read -ra port <<<"$(free_ports 8)"
# Each bucket takes volumes of its own, by default seven at a time.
start env WEED_MASTER_VOLUME_GROWTH_COPY_1=1 "$home/bin/weed" -logdir=. server -dir=. -ip=127.0.0.1 \
    -master.port="${port[0]}" -master.port.grpc="${port[1]}" -master.peers=none -master.telemetry=false \
    -volume.port="${port[2]}" -volume.port.grpc="${port[3]}" -volume.max=5000 -volume.minFreeSpace=0 \
    -filer -filer.port="${port[4]}" -filer.port.grpc="${port[5]}" -filer.localSocket=filer.sock \
    -s3 -s3.port="${port[6]}" -s3.port.grpc="${port[7]}" -s3.localSocket=s3.sock \
    -s3.port.iceberg=0 -s3.config=identities.json

endpoint=http://127.0.0.1:${port[6]}
request() {
    curl --silent --fail --max-time 60 --aws-sigv4 aws:amz:us-east-1:s3 --user test-key:test-secret \
        --header "x-amz-content-sha256: UNSIGNED-PAYLOAD" "$@"
}
create() {
    request --request PUT "$endpoint/$1" || request --head "$endpoint/$1"
}
await create ready
await request --request PUT --data ready "$endpoint/ready/ready"
serve "$endpoint" create
