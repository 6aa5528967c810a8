#!/usr/bin/env bash
# templates/flink/submit.sh build INPUT OUTPUT [options]
# templates/flink/submit.sh verify PATH [options]
#
# Submits to a cluster of your own that has a worker pool beside each task manager, as compose.yaml has.
# Settings: FLINK_MASTER, FLINK_VERSION, PARALLELISM (the cluster's slots), WORKER_POOL (as a task manager sees it).
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
source "$HERE/../../scripts/environment.sh"
use_environment "$ROOT/requirements.txt"
source "$HERE/fetch.sh"

flink_args "${FLINK_MASTER:-localhost:8081}" "${WORKER_POOL:-localhost:50000}" "${PARALLELISM:-2}"
exec shardwright "$@" "${BEAM_ARGS[@]}"
