#!/usr/bin/env bash
set -euo pipefail
: "${2:?usage: dist_train.sh CONFIG GPUS [options of train.py]}"

tools=$(dirname "$0")
exec "$tools/torchrun.sh" "$2" "$tools/train.py" "$1" --launcher pytorch "${@:3}"
