"""The paper's model against MMDetection's Deformable DETR. Each measurement has a process of its own."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from prob_owod.engine.hooks.speed import CompileLayersHook
from prob_owod.ops.linear import linear
from prob_owod.process import keep_freed_memory

from . import mmcv_cuda, sides
from .sides import Case
from .timing import in_new_process, peak_gigabytes, print_table, seconds

PEER, OURS = "MMDetection", "prob-r50-voc-10+10"
INFERENCE = [Case(1, 800, 1066), Case(1, 240, 320), Case(1, 1200, 1600), Case(4, 480, 640, padded=True)]
TRAINING = [Case(2, 480, 640), Case(2, 480, 640, padded=True), Case(1, 800, 1066), Case(5, 288, 384, True)]
GPU_TRAINING = [Case(5, 800, 1066, padded=True)]  # the paper's batch


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    operations: int


def _step(side: str, job: str, case: Case, device: str) -> Callable[[], Any]:
    """From the data loader's batch to boxes, to updated weights, or to the objects' objectness."""
    if side == PEER and device == "cuda":
        mmcv_cuda.enable()
    config = sides.peer_config() if side == PEER else sides.our_config(side)
    model, batch = sides.build(config, device).train(job == "training"), sides.batch(case)
    if job != "training":
        model.requires_grad_(False)  # or else the counter of operations fails under no_grad
    if job == "inference":
        return torch.no_grad()(partial(model.test_step, batch))
    if job == "scoring":
        objects = [sample.gt_instances for sample in batch["data_samples"]]
        return lambda: model.score_objects(**model.data_preprocessor(batch), objects=objects).tolist()
    if {"type": "CompileLayersHook"} in config.get("custom_hooks", []):
        CompileLayersHook().compile_layers(model)
    return partial(model.train_step, batch, sides.optimizer(config, model))


def _measure(side: str, job: str, case: Case, device: str, as_command: bool = False) -> Cost:
    warnings.simplefilter("ignore")
    if as_command:
        keep_freed_memory()
    step = _step(side, job, case, device)
    # Counting slows a step, so it is done in a warm-up, and on our side, whose steps are the shorter.
    counter = FlopCounterMode(display=False)
    if side == OURS:
        with counter:
            step()
    time = seconds(step, repeats=20 if device == "cuda" else 3 if side == PEER else 5)
    return Cost(time, peak_gigabytes(device), counter.get_total_flops())


@cache
def _matrix_rate(device: str) -> float:
    """Float32 operations in a second, by the faster of the two routes to a large product."""
    square = torch.randn(2048, 2048, device=device)
    routes = (torch.nn.functional.linear, linear)
    return 2 * len(square) ** 3 / min(seconds(partial(route, square, square, None), 15) for route in routes)


def _compare(job: str, cases: list[Case], device: str) -> None:
    def rows() -> Iterator[list[str]]:
        for case in cases:
            theirs, ours = (in_new_process(_measure, side, job, case, device) for side in (PEER, OURS))
            limit = ours.operations / _matrix_rate(device)
            yield [
                str(case),
                f"{theirs.seconds:.3f} / {ours.seconds:.3f}",
                f"{theirs.seconds / ours.seconds:.1f}x",
                f"{theirs.gigabytes:.2f} / {ours.gigabytes:.2f}",
                f"{ours.gigabytes / theirs.gigabytes:.2f}",
                f"{limit:.3f}",
                f"{ours.seconds / limit:.1f}x",
            ]

    print_table(
        f"{job.capitalize()} in float32, MMDetection / ours. The limit is the time of the products and "
        f"convolutions alone at this machine's best rate, {_matrix_rate(device) / 1e9:.0f} GFLOP/s.",
        [
            "Images",
            "Seconds",
            "Ratio",
            "Peak GB",
            "Memory, ours / MMDetection",
            "Hardware limit, s",
            "Time / hardware limit",
        ],
        rows(),
    )


def report_inference(device: str) -> None:
    _compare("inference", INFERENCE, device)


def report_training(device: str) -> None:
    _compare("training", TRAINING + GPU_TRAINING * (device == "cuda"), device)


def report_variants(device: str) -> None:
    variants = {
        "inference": {"exemplar scoring": (OURS, "scoring"), "bfloat16": (f"{OURS}-bf16", "inference")},
        "training": {"bfloat16": (f"{OURS}-bf16", "training"), "compiled": (f"{OURS}-compiled", "training")},
    }

    def rows() -> Iterator[list[str]]:
        for job, case in (
            ("inference", INFERENCE[0]),
            ("training", (GPU_TRAINING * (device == "cuda") + TRAINING)[0]),
        ):
            runs = {
                "MMDetection in float32": (PEER, job, case, device),
                "MMDetection, keeping freed memory": (PEER, job, case, device, True),
                "ours in float32": (OURS, job, case, device),
                "ours, keeping freed memory": (OURS, job, case, device, True),
                **{f"ours, {name}": (*variant, case, device) for name, variant in variants[job].items()},
            }
            first = None
            for name, arguments in runs.items():
                cost = in_new_process(_measure, *arguments)
                first = first or cost
                figures = (
                    f"{cost.seconds:.3f}",
                    f"{first.seconds / cost.seconds:.1f}x",
                    f"{cost.gigabytes:.2f}",
                )
                yield [f"{job}, {case}", name, *figures]

    print_table("Variants.", ["Step", "Variant", "Seconds", "Ratio", "Peak GB"], rows())
