#!/usr/bin/env bash
# benchmarks/run.sh [JOB ...] [--rounds N] [--scale SHARE] [--images FOLDER] [--work FOLDER]
set -euo pipefail
source "$(dirname "$0")/../scripts/environment.sh"
use_environment "$ROOT/benchmarks/requirements.txt"
PYTHONPATH=$ROOT exec python -m benchmarks.compare "$@"
