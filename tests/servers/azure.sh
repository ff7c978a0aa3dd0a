#!/usr/bin/env bash
# Azurite as an Azure Blob server; see common.sh. The account is testaccount, and its key is
# `test-secret` in Base64.
. "$(dirname "$0")/common.sh"
need npm

home=$tools/azurite-3.35.0
install_once "$home" npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$home" azurite@3.35.0

port=$(free_ports 1)
start env AZURITE_ACCOUNTS=testaccount:dGVzdC1zZWNyZXQ= "$home/node_modules/.bin/azurite-blob" \
    --blobHost 127.0.0.1 --blobPort "$port" --location "$work" --silent --disableTelemetry --skipApiVersionCheck

endpoint=http://127.0.0.1:$port/testaccount
create() {
    python3 - "$endpoint" "$1" <<'PYTHON'
import base64, email.utils, hmac, sys, urllib.request
endpoint, container = sys.argv[1:]
headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
lines += [f"/testaccount/testaccount/{container}", "restype:container"]
signature = base64.b64encode(hmac.digest(b"test-secret", "\n".join(lines).encode(), "sha256"))
headers["authorization"] = f"SharedKey testaccount:{signature.decode()}"
request = urllib.request.Request(f"{endpoint}/{container}?restype=container", headers=headers, method="PUT")
urllib.request.urlopen(request, timeout=60)
PYTHON
}
await grep -q "successfully listens" "$work/log"
serve "$endpoint" create
