#!/usr/bin/env bash
set -euo pipefail
: "${3:?usage: dist_test.sh CONFIG CHECKPOINT GPUS [options of test.py]}"

tools=$(dirname "$0")
exec "$tools/torchrun.sh" "$3" "$tools/test.py" "$1" "$2" --launcher pytorch "${@:4}"
