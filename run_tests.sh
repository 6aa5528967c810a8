#!/usr/bin/env bash
# Sets up and runs the tests. Arguments go to pytest. The slow ones, and those that need services, are in .ci/run.
set -euo pipefail
source "$(dirname "$0")/scripts/environment.sh"
use_environment "$ROOT/tests/requirements.txt"
cd "$ROOT"
exec python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
