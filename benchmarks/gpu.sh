#!/usr/bin/env bash
# Everything that needs a GPU: the tests' CUDA cases, short real training runs, and the benchmarks.
# The peer's kernel needs nvcc and ninja.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:?usage: benchmarks/gpu.sh OUT_FOLDER}
mkdir -p "$out"
python -c "import torch; assert torch.cuda.is_available(), 'PyTorch sees no GPU'"

pytest tests/ops/test_attention_operator.py tests/models/test_parity.py | tee "$out/tests.txt"
python -m benchmarks attention inference training variants --device cuda | tee "$out/benchmarks.md"
for precision in float32 bfloat16; do
  prob demo --out "$out/demo-$precision" --cfg-options "model.precision=$precision" | tee "$out/demo-$precision.txt"
done
