#!/usr/bin/env bash
# ./run_local.sh                           builds and verifies a small demo image set
# ./run_local.sh INPUT OUTPUT [options]    builds and verifies your own images
set -euo pipefail
source "$(dirname "$0")/scripts/environment.sh"
use_environment "$ROOT/requirements.txt"

if [ $# -eq 0 ]; then
    [ -e "$ROOT/demo/images/notes.txt" ] || python "$ROOT/examples/make_demo_images.py" "$ROOT/demo/images"
    set -- "$ROOT/demo/images" "$ROOT/demo/dataset" --overwrite \
        --split train=0.8,validation=0.1,test=0.1 --augment flip,rotate=15,hue=0.2 --copies 2
fi
case " $* " in *" --help "* | *" -h "* | *" --plan "*) exec shardwright build "$@" ;; esac
[ $# -ge 2 ] && [[ $1 != -* && $2 != -* ]] || fail "Give INPUT and OUTPUT first, then any options." 2

shardwright build "$@"
store_access "$@"
shardwright verify "$2" ${ACCESS[@]+"${ACCESS[@]}"} >&2
echo "The dataset is in $2. Open report.html there to see it." >&2
