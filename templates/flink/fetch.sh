# Sourced by cluster.sh and submit.sh. Sets FLINK_HOME and JOB_SERVER_JAR, and downloads them the first time.

FLINK_VERSION=${FLINK_VERSION:-1.20.5}
FLINK_SERIES=${FLINK_VERSION%.*}
BEAM_VERSION=$(python -c 'from importlib.metadata import version; print(version("apache-beam"))')
CACHE=${SHARDWRIGHT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/shardwright}
FLINK_HOME=$CACHE/flink-$FLINK_VERSION/pyflink
JOB_SERVER_JAR=$CACHE/job-server-$FLINK_SERIES-$BEAM_VERSION/job-server.jar
OPENS=(--add-opens=java.base/{java.{lang,net,io,nio,time,text,util,util.concurrent{,.atomic,.locks}},sun.nio.ch}=ALL-UNNAMED)

# `flink_args MASTER WORKER_POOL PARALLELISM` sets BEAM_ARGS.
flink_args() {
    BEAM_ARGS=(
        --runner FlinkRunner --flink_master "$1" --flink_version "$FLINK_SERIES" --parallelism "$3"
        --flink_job_server_jar "$JOB_SERVER_JAR" "${OPENS[@]/#/--job_server_jvm_property=}"
        --job_server_jvm_property=-XX:TieredStopAtLevel=1
        --environment_type EXTERNAL --environment_config "$2" --environment_cache_millis 600000
    )
}

# `cached FOLDER FUNCTION` fills a scratch folder and renames it, so a broken download is never taken for whole.
cached() {
    [ -d "$1" ] && return
    echo "Fetching $(basename "$1") into $CACHE" >&2
    rm -rf "$1.partial" && mkdir -p "$1.partial"
    (cd "$1.partial" && "$2") >"$1.log" 2>&1 || fail "Cannot fetch $(basename "$1"). The cause is in $1.log."
    mv "$1.partial" "$1"
}

# Flink's makers publish the whole distribution inside these two packages.
fetch_flink() {
    python -m pip install --no-deps --no-compile --target . \
        "apache-flink==$FLINK_VERSION" "apache-flink-libraries==$FLINK_VERSION"
}

fetch_job_server() {
    local runner=beam-runners-flink-$FLINK_SERIES
    if mvn -B dependency:copy -DoutputDirectory=. "-Dartifact=org.apache.beam:$runner-job-server:$BEAM_VERSION"; then
        mv "$runner"-job-server-*.jar job-server.jar
        return
    fi
    # Some mirrors lack that one large jar. Its main class is in the runner's ordinary artifacts too.
    mvn -B -f "$HERE/job-server.pom.xml" dependency:copy-dependencies -DincludeScope=runtime \
        "-DoutputDirectory=$PWD/lib" "-Drunner=$runner" "-Dbeam=$BEAM_VERSION" || return
    {
        echo "Main-Class: org.apache.beam.runners.flink.FlinkJobServerDriver"
        echo "Class-Path: "
        printf '  %s\n' lib/"$runner"-*.jar lib/*.jar
    } >manifest.txt
    jar --create --file job-server.jar --manifest manifest.txt
}

command -v java >/dev/null || fail "Flink needs Java 11 or 17. Install a JDK."
[ -e "$JOB_SERVER_JAR" ] || command -v mvn >/dev/null || fail "Beam's job server is fetched with Maven. Install mvn."
cached "$(dirname "$FLINK_HOME")" fetch_flink
cached "$(dirname "$JOB_SERVER_JAR")" fetch_job_server
