"""One of two CPU ranks: train and test a stage, and save this rank's Gaussian and metrics."""

import sys

import torch
from mmengine import Config
from mmengine.runner import Runner

torch.distributed.init_process_group("gloo")  # MMEngine's own launchers need a GPU
config = Config.fromfile(sys.argv[1])
config.update(launcher="pytorch", model_wrapper_cfg={"type": "MMDistributedDataParallel", "device_ids": None})
runner = Runner.from_cfg(config)
gaussian = runner.train().module.bbox_head.objectness.state_dict()
torch.save((gaussian, runner.test()), f"{runner.work_dir}/rank{runner.rank}.pt")
torch.distributed.destroy_process_group()
