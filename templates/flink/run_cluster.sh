#!/usr/bin/env bash
# templates/flink/run_cluster.sh INPUT OUTPUT [options]
#
# Builds, then verifies, on a real Flink cluster on this machine. Needs a JDK and Maven.
# FLINK_VERSION chooses another Flink; FLINK_WORK_DIR keeps the logs.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
source "$HERE/../../scripts/environment.sh"
[ $# -ge 2 ] && [[ $1 != -* && $2 != -* ]] || fail "Give INPUT and OUTPUT first, then any options of build." 2
use_environment "$ROOT/requirements.txt"
source "$HERE/cluster.sh"

start_cluster
shardwright build "$@" "${BEAM_ARGS[@]}"
store_access "$@"
shardwright verify "$2" ${ACCESS[@]+"${ACCESS[@]}"} "${BEAM_ARGS[@]}" >&2
