# Sourced by run_cluster.sh. `start_cluster` starts a job manager, two task managers and a Python worker pool on
# loopback, and sets BEAM_ARGS. All of them stop when the sourcing script ends, however it ends.

source "$HERE/fetch.sh"

WORK=${FLINK_WORK_DIR:-$(mktemp -d)} # configuration, logs, and each process's id
STARTED=()

# Each in a process group of its own, so that stopping it stops its children too.
start() {
    local name=$1
    shift
    set -m
    (cd "$WORK" && exec "$@") </dev/null >"$WORK/$name.log" 2>&1 &
    set +m
    STARTED+=($!)
    echo $! >"$WORK/$name.pid"
    disown
}

stop_cluster() {
    local status=$? group
    for group in ${STARTED[@]+"${STARTED[@]}"}; do kill -KILL -- "-$group" 2>/dev/null || true; done
    if [ "$status" -ne 0 ]; then
        rm -rf "$WORK/tmp"
        echo "The cluster's logs are in $WORK." >&2
    elif [ -z "${FLINK_WORK_DIR:-}" ]; then
        rm -rf "$WORK"
    fi
}

task_managers() {
    python - "$REST_PORT" <<'PYTHON' 2>/dev/null || echo 0
import http.client, json, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=2)
connection.request("GET", "/overview")
print(json.load(connection.getresponse())["taskmanagers"])
PYTHON
}

start_cluster() {
    trap stop_cluster EXIT
    trap 'exit 130' INT TERM HUP
    # Below the ports that the system hands out, or one of Flink's other servers could get one of these first.
    read -r REST_PORT RPC_PORT POOL_PORT < <(python -c '
import contextlib, random, socket
free = []
for port in random.sample(range(20000, 32000), 50):
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        free.append(port)
print(*free[:3])')
    mkdir -p "$WORK/conf" "$WORK/tmp"
    echo "http://127.0.0.1:$REST_PORT" >"$WORK/address"
    cp "$FLINK_HOME"/conf/log* "$WORK/conf"
    # A task manager has two slots, so that one alone can finish the job if the other dies.
    # Beam sends up to 100 messages to Python before it waits, and holds them off the heap. Ours can have megabytes.
    # The timeouts are long because Flink 2 starts all of a job's tasks at once, which stalls a small machine.
    cat >"$WORK/conf/config.yaml" <<YAML
env.java.opts.all: ${OPENS[*]} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
io.tmp.dirs: $WORK/tmp
web.tmpdir: $WORK/tmp
jobmanager.rpc.address: 127.0.0.1
jobmanager.rpc.port: $RPC_PORT
jobmanager.bind-host: 127.0.0.1
jobmanager.memory.process.size: 1200m
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: $REST_PORT
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.memory.process.size: 4000m
taskmanager.memory.managed.fraction: 0.25
taskmanager.memory.task.off-heap.size: 1000m
taskmanager.numberOfTaskSlots: 2
taskmanager.network.sort-shuffle.min-buffers: 64
taskmanager.load-balance.mode: SLOTS
classloader.resolve-order: parent-first
heartbeat.interval: 1s
heartbeat.timeout: 60s
pekko.ask.timeout: 120s
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 3
restart-strategy.fixed-delay.delay: 2s
YAML
    export FLINK_HOME FLINK_CONF_DIR=$WORK/conf FLINK_LOG_DIR=$WORK/log FLINK_PID_DIR=$WORK
    # Only with Beam on Flink's own class path does a Python worker outlive one step of the job.
    export HADOOP_CLASSPATH=$JOB_SERVER_JAR
    mkdir -p "$FLINK_LOG_DIR"
    start jobmanager bash "$FLINK_HOME/bin/jobmanager.sh" start-foreground
    start taskmanager1 bash "$FLINK_HOME/bin/taskmanager.sh" start-foreground
    start taskmanager2 bash "$FLINK_HOME/bin/taskmanager.sh" start-foreground
    start workers env OPENBLAS_NUM_THREADS=1 python "$HERE/worker_pool.py" "$POOL_PORT"

    local process deadline=$((SECONDS + 360))
    until [ "$(task_managers)" = 2 ]; do
        for process in "${STARTED[@]}"; do
            [ $SECONDS -lt $deadline ] && kill -0 "$process" 2>/dev/null || fail "The cluster did not start."
        done
        sleep 1
    done
    echo "Flink $FLINK_VERSION is at $(cat "$WORK/address")" >&2
    flink_args "127.0.0.1:$REST_PORT" "127.0.0.1:$POOL_PORT" 2
}
