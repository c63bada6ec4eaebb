"""Run the benchmarks and print their tables. All of them take about 40 minutes on two cores."""

import argparse
import logging
import multiprocessing
import os
import warnings

import torch

from . import attention, commands, exported, model, scale

SECTIONS = {
    "attention": attention.report,
    "inference": model.report_inference,
    "training": model.report_training,
    "variants": model.report_variants,
    "onnx": exported.report,
    "data": commands.report_data,
    "commands": commands.report_commands,
    "scale": scale.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args()
    if strays := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {strays.pop()}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)  # or the exporter's notes would break the tables
    if arguments.device == "cuda":  # where a process's imports take longer than its measurement
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the usual check leaves CUDA unusable after a fork
        multiprocessing.set_forkserver_preload([model.__name__])
    where = (
        torch.cuda.get_device_name() if arguments.device == "cuda" else f"{torch.get_num_threads()} threads"
    )
    print(f"PyTorch {torch.__version__}, {where}. All input is generated.")
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](arguments.device)
