#!/bin/sh
# Fetches a Maven artifact with all that it needs to run, once, and prints the folder of its jars.
# With no arguments that is the Apache Kafka broker which the tests start. Further arguments are more
# artifacts for the same folder, as GROUP:NAME:VERSION[:CLASSIFIER].
set -eu
artifact=${1:-org.apache.kafka:kafka_2.13:4.3.2}
tools=${WASMILL_TOOLS:-$HOME/.cache/wasmill}
version=${artifact##*:} name=${artifact#*:}
name=${name%:*}
jars=$tools/$name-$version
[ $# -le 1 ] || jars=$jars-$(echo "$*" | cksum | cut -d ' ' -f 1)

dependencies() {
    printf '%s\n' "$artifact" "$@" | uniq | while IFS=: read -r group name version classifier; do
        echo "<dependency><groupId>$group</groupId><artifactId>$name</artifactId><version>$version</version>"
        echo "${classifier:+<classifier>$classifier</classifier>}</dependency>"
    done
}

if [ ! -d "$jars" ]; then
    command -v mvn >/dev/null || { echo "fetching $artifact needs Maven and a JDK; install them" >&2; exit 1; }
    mkdir -p "$tools"
    work=$(mktemp -d "$tools/fetch.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>wasmill</groupId><artifactId>fetch</artifactId><version>1</version>
  <dependencies>
    $(dependencies "$@")
  </dependencies>
</project>
POM
    # Maven's repository is not safe for two processes at once.
    flock "$tools/maven.lock" mvn --batch-mode --quiet --strict-checksums \
        --file "$work/pom.xml" -Dmaven.repo.local="$tools/maven" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$work/jars" >&2
    # Whoever loses a race for the name has fetched the same jars.
    mv -T "$work/jars" "$jars" 2>/dev/null || [ -d "$jars" ]
fi
echo "$jars"
