#!/usr/bin/env bash
# DATA=/path/to/data templates/flink/compose.sh up --build --detach
#
# Runs `docker compose` on compose.yaml, with Beam's jars fetched and your own user as the workers'.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
source "$HERE/../../scripts/environment.sh"
use_environment "$ROOT/requirements.txt"
source "$HERE/fetch.sh"

export BEAM_JARS=${JOB_SERVER_JAR%/*} WORKER_USER=${WORKER_USER:-$(id -u):$(id -g)}
exec docker compose -f "$HERE/compose.yaml" "$@"
