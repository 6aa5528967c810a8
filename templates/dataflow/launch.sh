#!/usr/bin/env bash
# templates/dataflow/launch.sh gs://BUCKET/FOLDER REGION build input=gs://... output=gs://... [NAME=VALUE ...]
# templates/dataflow/launch.sh gs://BUCKET/FOLDER REGION verify path=gs://... [quick=true]
#
# Starts a job and returns at once. Arguments that begin with -- go to gcloud, as in --max-workers=20.
set -euo pipefail
[ $# -ge 4 ] && [[ $3 == build || $3 == verify ]] || { sed -n '2,3s/^# /Usage: /p' "$0" >&2; exit 2; }
folder=${1%/} region=$2 job=$3
shift 3

flags=()
for argument in "$@"; do
    # ^##^ makes gcloud part the list at ## instead of at commas, which values such as a split's shares hold.
    [[ $argument == --* ]] && flags+=("$argument") || parameters=${parameters:+$parameters##}$argument
done
exec gcloud dataflow flex-template run "shardwright-$job-$(date +%Y%m%d-%H%M%S)" \
    --template-file-gcs-location "$folder/$job.json" --region "$region" \
    --parameters "^##^${parameters:-}" ${flags[@]+"${flags[@]}"}
