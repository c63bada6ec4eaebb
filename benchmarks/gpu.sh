#!/usr/bin/env bash
# Everything that needs a GPU. `checks` are the tests' CUDA cases and short real training runs, side by side;
# `timings` are the benchmarks, alone. The peer's kernel needs nvcc and ninja.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:?usage: benchmarks/gpu.sh OUT_FOLDER [checks|timings]}
mkdir -p "$out"
python -c "import torch; assert torch.cuda.is_available(), 'PyTorch sees no GPU'"

checks() {
  local jobs=() failed=0
  python -c "from benchmarks import sides, mmcv_cuda; mmcv_cuda.enable()" & jobs+=($!)
  pytest tests/ops/test_attention_operator.py tests/models/test_parity.py >"$out/tests.txt" & jobs+=($!)
  for precision in float32 bfloat16; do
    prob demo --out "$out/demo-$precision" --cfg-options "model.precision=$precision" \
      >"$out/demo-$precision.txt" & jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || failed=1; done
  tail -n 20 "$out"/*.txt
  return $failed
}

timings() {
  python -m benchmarks attention inference training variants --device cuda | tee "$out/benchmarks.md"
}

for part in ${2:-checks timings}; do "$part"; done
