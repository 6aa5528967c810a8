#!/usr/bin/env bash
# templates/dataflow/build_template.sh IMAGE gs://BUCKET/FOLDER
#
# Builds and pushes the image, and writes the templates build.json and verify.json to that folder.
set -euo pipefail
[ $# -eq 2 ] || { echo "Usage: $0 IMAGE gs://BUCKET/FOLDER" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)

docker build --platform linux/amd64 --file "$here/Dockerfile" --build-arg "IMAGE=$1" --tag "$1" "$here/../.."
docker push "$1"
gcloud dataflow flex-template build "${2%/}/build.json" \
    --image "$1" --sdk-language PYTHON --metadata-file "$here/metadata.json"
gcloud dataflow flex-template build "${2%/}/verify.json" \
    --image "$1" --sdk-language PYTHON --metadata-file "$here/metadata.verify.json"
