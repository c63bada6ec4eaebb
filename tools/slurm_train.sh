#!/usr/bin/env bash
# Takes GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS from the environment, as MMDetection's script does.
set -euo pipefail
: "${4:?usage: slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [options of train.py]}"

ranks=${GPUS:-4}
per_node=${GPUS_PER_NODE:-$((ranks < 8 ? ranks : 8))}
read -ra more <<<"${SRUN_ARGS:-}"
exec srun "--partition=$1" "--job-name=$2" "--gres=gpu:$per_node" "--ntasks=$ranks" "--ntasks-per-node=$per_node" \
  "--cpus-per-task=${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 "${more[@]}" \
  python -u "$(dirname "$0")/train.py" "$3" --work-dir "$4" --launcher slurm "${@:5}"
