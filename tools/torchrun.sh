#!/usr/bin/env bash
# usage: torchrun.sh GPUS SCRIPT [ARGUMENTS...]
# On several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -euo pipefail

if [ "${NNODES:-1}" = 1 ]; then  # a free port, so that two jobs can share a machine
  meeting=(--rdzv-backend=c10d "--rdzv-endpoint=127.0.0.1:${PORT:-0}" --local-addr=127.0.0.1)
else
  meeting=("--nnodes=$NNODES" "--node-rank=$NODE_RANK" "--master-addr=$MASTER_ADDR" "--master-port=${PORT:-29500}")
fi
exec torchrun "${meeting[@]}" "--nproc-per-node=$1" "${@:2}"
