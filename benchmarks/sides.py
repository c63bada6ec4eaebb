"""The paper's model and MMDetection's Deformable DETR, with the same seeded weights, and generated input."""

from pathlib import Path
from typing import Any, NamedTuple

import torch

import prob_owod

# isort: split
import mmdet
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import Config, MMLogger, init_default_scope
from mmengine.optim import OptimWrapper, build_optim_wrapper
from mmengine.structures import InstanceData

MMDET_CONFIGS = Path(mmdet.__file__).parent / ".mim/configs"
CLASSES = 20
OBJECTS_PER_IMAGE = 7  # as in COCO


class Case(NamedTuple):
    batch: int
    height: int
    width: int
    padded: bool = False

    def __str__(self) -> str:
        return f"{self.batch} x {self.height} x {self.width}{', padded' * self.padded}"


def our_config(recipe: str = "prob-r50-voc-10+10") -> Config:
    config = Config.fromfile(prob_owod.config_path(recipe))
    config.model.bbox_head.classes = [f"class {number}" for number in range(CLASSES)]
    return config


def peer_config() -> Config:
    config = Config.fromfile(MMDET_CONFIGS / "deformable_detr/deformable-detr_r50_16xb2-50e_coco.py")
    config.merge_from_dict({"model.num_queries": 100, "model.bbox_head.num_classes": CLASSES})
    return config


def build(config: Config, device: str) -> Any:
    """With offsets and weights that vary from query to query, as a trained model's do."""
    MMLogger.get_instance("mmengine").setLevel("ERROR")
    init_default_scope("mmdet")
    config.model.backbone.update(init_cfg=None, zero_init_residual=False)
    torch.manual_seed(0)
    model = MODELS.build(config.model)
    model.init_weights()
    for name, parameter in model.named_parameters():
        if name.endswith(("sampling_offsets.weight", "attention_weights.weight")):
            torch.nn.init.normal_(parameter, std=0.05)
        elif name.endswith("bn3.weight"):  # untrained batch norms would let the features grow with depth
            torch.nn.init.constant_(parameter, 0.2)
    return model.to(device)


def optimizer(config: Config, model: torch.nn.Module) -> OptimWrapper:
    config.merge_from_dict({"optim_wrapper.optimizer.lr": 2e-4, "optim_wrapper.accumulative_counts": 1})
    return build_optim_wrapper(model, config.optim_wrapper)


def batch(case: Case) -> dict[str, list]:
    """As a data loader gives it. Padded, each image after the first is a little smaller."""
    generator = torch.Generator().manual_seed(0)
    images, samples = [], []
    for index in range(case.batch):
        shrink = 0.9**index if case.padded else 1
        size = height, width = round(case.height * shrink), round(case.width * shrink)
        images.append(torch.randint(256, (3, *size), dtype=torch.uint8, generator=generator))
        corner, sides = 0.02 + 0.45 * torch.rand(2, OBJECTS_PER_IMAGE, 2, generator=generator)
        objects = InstanceData(
            bboxes=torch.cat([corner, corner + sides], 1) * torch.tensor([width, height] * 2),
            labels=torch.randint(CLASSES, (OBJECTS_PER_IMAGE,), generator=generator),
        )
        sizes = {"img_shape": size, "ori_shape": size, "scale_factor": (1, 1)}
        samples.append(DetDataSample(metainfo=sizes, gt_instances=objects))
    return {"inputs": images, "data_samples": samples}
