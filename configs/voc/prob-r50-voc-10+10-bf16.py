"""In bfloat16, for a GPU from Ampere on or a CPU with instructions for it. The losses stay in float32."""

_base_ = "prob-r50-voc-10+10.py"

model = dict(precision="bfloat16")
