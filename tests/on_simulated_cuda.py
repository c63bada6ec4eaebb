"""Run commands on a 'cuda' device that is simulated on the CPU: `python on_simulated_cuda.py SIMULATOR JSON`.

It refuses what CUDA refuses, such as tensors on two devices. It runs no Triton, cuDNN or NCCL, and is no GPU.
"""

import json
import runpy
import sys

import timm  # noqa: F401
import torch  # noqa: F401
import torchvision  # noqa: F401

simulator = runpy.run_path(sys.argv[1])
simulator["install"]()

from prob_owod import cli  # noqa: E402
from prob_owod.engine.tools import run_tool  # noqa: E402
from prob_owod.workflows.finetune import train  # noqa: E402

train._SIDES = [(0, 84, 84)]
for name, (program, *arguments) in json.loads(sys.argv[2]).items():
    before, sys.argv = simulator["ops"].total(), [program, *arguments]
    try:
        cli.main() if program == "prob" else run_tool(program)
    except SystemExit as ended:
        assert not ended.code, f"{name}: {ended.code}"
    print(f"\n{name}: {simulator['ops'].total() - before} operators on the device")
