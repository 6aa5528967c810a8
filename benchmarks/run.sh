#!/usr/bin/env bash
# benchmarks/run.sh [JOB ...] [--rounds N] [--scale SHARE] [--images FOLDER] [--work FOLDER]
set -euo pipefail
source "$(dirname "$0")/../scripts/environment.sh"
unset PYTHONDONTWRITEBYTECODE  # or every program would compile its libraries at each start
use_environment "$ROOT/benchmarks/requirements.txt"
PYTHONPATH=$ROOT exec python -m benchmarks.compare "$@"
