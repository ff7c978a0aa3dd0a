#!/usr/bin/env bash
# Hadoop's mini cluster, with one name node and one data node; see common.sh. A bucket is a folder at
# the top, which its first file creates.
. "$(dirname "$0")/common.sh"
need java

jars=$("$(dirname "$0")/../kafka/fetch.sh" org.apache.hadoop:hadoop-client-minicluster:3.5.0)
start java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.io.tmpdir="$work" -cp "$jars/*" \
    "$(dirname "$0")/MiniHdfs.java" "$work/data"
await grep -q "^hdfs://" "$work/log"
serve "$(grep "^hdfs://" "$work/log")" true
