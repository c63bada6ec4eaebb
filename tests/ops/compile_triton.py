"""Compile the attention kernel for two GPUs, without one. Prints a line for each binary."""

from itertools import product

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from prob_owod.ops.attention_triton import attend, constants

GRADIENTS = ("value_grad", "offsets_grad", "logits_grad")

for capability, dtype, backward in product((80, 90), ("fp32", "fp16", "bf16"), (False, True)):
    fixed = constants(heads=8, channels=32, levels=4, points=4) | dict.fromkeys(() if backward else GRADIENTS)
    types = {
        "shapes": "*i64",
        "references": "*fp32",
        "value_grad": "*fp32",
        "pixels": "i32",
        "queries": "i32",
    }
    signature = {
        name: "constexpr" if name in fixed else types.get(name, f"*{dtype}") for name in attend.arg_names
    }
    # As at a launch, where PyTorch's tensors are aligned.
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] == "*"}
    kernel = triton.compile(ASTSource(attend, signature, fixed, aligned), GPUTarget("cuda", capability, 32))
    assert kernel.asm["cubin"] and f"sm_{capability}" in kernel.asm["ptx"]
    # Hopper adds four floats in one atomic, which is most of the backward pass's work.
    assert ("add.v4.f32" in kernel.asm["ptx"]) == (backward and capability == 90)
    print(capability, dtype, "backward" if backward else "forward")
