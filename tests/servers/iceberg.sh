#!/usr/bin/env bash
# Apache Iceberg's REST catalog servlet, and its Java library as another reader and writer. It prints the
# endpoint, then answers the commands of IcebergCatalog.java until standard input ends.
#
# Usage: iceberg.sh FOLDER, which gets the catalog's SQLite file and the tables.
set -euo pipefail
command -v java >/dev/null || { echo "iceberg.sh needs java; install it" >&2; exit 1; }
iceberg=1.10.1
jars=$("$(dirname "$0")/../kafka/fetch.sh" \
    org.apache.iceberg:iceberg-{core:$iceberg,core:$iceberg:tests,data:$iceberg,parquet:$iceberg} \
    org.apache.hadoop:hadoop-client-{api,runtime}:3.5.0 org.eclipse.jetty:jetty-servlet:11.0.26 \
    org.xerial:sqlite-jdbc:3.50.3.0 org.slf4j:slf4j-nop:2.0.17 </dev/null)
exec java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.io.tmpdir="$1" -cp "$jars/*" \
    "$(dirname "$0")/IcebergCatalog.java" "$1"
