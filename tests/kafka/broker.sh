#!/usr/bin/env bash
# Runs one Apache Kafka broker in KRaft mode on loopback, until standard input ends. Each line of input
# kills it with SIGKILL and starts it again. It prints "started" each time, before the broker is ready.
#
# Usage: broker.sh FOLDER PLAIN_PORT SASL_SSL_PORT CONTROLLER_PORT
# FOLDER gets the data, broker.log and ca.pem. The login on the second port is alice, alice-secret.
set -euo pipefail
jars=$("$(dirname "$0")/fetch.sh")
mkdir -p "$1"
cd "$1"

keys=(-keystore broker.p12 -storepass broker-secret -alias broker -J-XX:TieredStopAtLevel=1)
keytool -genkeypair "${keys[@]}" -keyalg EC -dname CN=broker -ext SAN=ip:127.0.0.1 >>broker.log 2>&1
keytool -exportcert "${keys[@]}" -rfc -file ca.pem >>broker.log 2>&1

cat >broker.properties <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$4
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$2,SASL_SSL://127.0.0.1:$3,CONTROLLER://127.0.0.1:$4
advertised.listeners=PLAINTEXT://127.0.0.1:$2,SASL_SSL://127.0.0.1:$3
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PKCS12
ssl.keystore.location=broker.p12
ssl.keystore.password=broker-secret
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="alice-secret";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
log.dirs=data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.retention.ms=-1
log.index.size.max.bytes=1048576
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4194304
PROPERTIES

read -ra options <<<"${BROKER_JAVA_OPTIONS:--Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1}"
java=(java "${options[@]}" -cp "$jars/*")
"${java[@]}" kafka.tools.StorageTool format --config broker.properties --cluster-id d2FzbWlsbC10ZXN0LWthZg \
    --add-scram 'SCRAM-SHA-512=[name=alice,password=alice-secret]' >>broker.log 2>&1 || { cat broker.log >&2; exit 1; }

stop() {
    kill -KILL "$broker" 2>/dev/null || true
    wait "$broker" 2>/dev/null || true
}
trap 'stop; rm -rf data' EXIT
while :; do
    "${java[@]}" kafka.Kafka broker.properties >>broker.log 2>&1 </dev/null &
    broker=$!
    echo started
    read -r || break
    stop
done
