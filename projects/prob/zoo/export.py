"""A detector as one ONNX file: from pixels to scored boxes."""

import json
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim

from ..compat.export import symbolic_level_shapes, without_stack_traces
from ..errors import InputError
from ..files import write_atomically
from ..models.detector import OpenWorldDetector
from ..models.objectness import ProbObjectnessHead
from ..models.predictions import BatchPredictions
from ..models.proposal.decoder import cell_boxes
from ..models.proposal.frozen_vit import FrozenViT

FORMAT_VERSION = 1
INPUT = "images"
LOWEST_TORCH = "2.11"  # the exporter of 2.9 cannot leave the image's size free
_NOT_IN_INFERENCE = ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")


class FromPixels(nn.Module):
    """What the graph computes, in float32. It takes uint8 RGB images, (batch, height, width, 3)."""

    def __init__(self, detector: OpenWorldDetector) -> None:
        super().__init__()
        self.detector = detector = deepcopy(detector)
        detector.precision = "float32"
        for module in detector.modules():
            if isinstance(module, ProbObjectnessHead) and module.gaussian == "full":  # ONNX has no Cholesky
                vars(module)["whitening"] = partial(torch.clone, module.whitening())
        # The exporter takes only submodules' weights for parameters.
        self.transformer = getattr(detector.backbone, "transformer", None)
        self.eval()

    def forward(self, images: Tensor) -> BatchPredictions:
        """The raw top 100 of each image."""
        preprocessor = self.detector.data_preprocessor
        inputs = images.permute(0, 3, 1, 2).float()
        if not self.detector.cfg.model.data_preprocessor.get("bgr_to_rgb"):
            inputs = inputs.flip(1)
        inputs = (inputs - getattr(preprocessor, "mean", 0)) / getattr(preprocessor, "std", 1)
        with symbolic_level_shapes(lambda rows, columns, device: cell_boxes(rows, columns, 1, device)[:, :2]):
            return self.detector.predict_batch(self.detector.backbone_features(inputs))


def export_onnx(detector: OpenWorldDetector, out: Path) -> dict[str, Any]:
    """Write ``out``, and return the file's metadata."""
    if getattr(detector, "as_two_stage", False):
        raise InputError(
            "A two-stage Deformable DETR or a DINO cannot be exported: its proposals have no free size."
        )
    if torch.__version__ < LOWEST_TORCH:
        raise InputError(f"Exporting needs PyTorch {LOWEST_TORCH} or later, and this is {torch.__version__}.")
    try:
        from ..ops.onnx_backend import OPSET, TRANSLATIONS
    except ImportError as error:
        raise InputError(
            f'Exporting needs {error.name}. In the clone, run `pip install ".[onnx]"`.'
        ) from error

    resize = _resizing(detector)
    sides, multiple = _free_sides(detector, resize)
    with without_stack_traces():
        program = torch.onnx.export(
            FromPixels(detector),
            (torch.zeros(2, resize["height"], resize["width"], 3, dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=list(BatchPredictions._fields),
            dynamic_shapes=({0: Dim("batch"), **sides},),
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            dynamo=True,
            verbose=False,
        )
    assert program
    metadata = {
        "format_version": FORMAT_VERSION,
        "classes": detector.classes.names,
        "thresholds": detector.thresholds.tolist(),
        "preprocessing": {
            "pixels": "uint8 RGB, upright",
            "resize": resize,
            "sides": multiple if sides else "fixed",
        },
    }
    for output in program.model.graph.outputs:
        if output.shape and not isinstance(output.shape[1], int):  # a formula in the image's sides
            output.shape = type(output.shape)(["batch", "slots", *output.shape[2:]])
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    write_atomically(out, program.model_proto.SerializeToString())
    return metadata


def _resizing(detector: OpenWorldDetector) -> dict[str, Any]:
    steps = detector.cfg.test_dataloader.dataset.pipeline
    match [step for step in steps if step["type"].rpartition(".")[2] not in _NOT_IN_INFERENCE]:
        case [{"type": "Resize" | "mmdet.Resize", "scale": (width, height)} as step]:
            how = {"keep_ratio": False, "interpolation": "bilinear", "backend": "cv2"}
            return {
                "width": width,
                "height": height,
                **{key: step.get(key, usual) for key, usual in how.items()},
            }
        case others:
            raise InputError(
                f"A model is exported only if its test pipeline has one Resize to a `scale`, not {others}."
            )


def _free_sides(detector: OpenWorldDetector, resize: dict[str, Any]) -> tuple[dict[int, Any], int]:
    """The input's dimensions that may vary, and what they must be a multiple of."""
    if not isinstance(detector.backbone, FrozenViT):
        return {1: Dim("height", min=64), 2: Dim("width", min=64)}, 1
    patch = detector.backbone.patch
    if detector.backbone.window or resize["height"] % patch or resize["width"] % patch:
        # Tiling, or stretching to whole patches, is part of the graph.
        return {}, 1
    return {1: patch * Dim("rows", min=5), 2: patch * Dim("columns", min=5)}, patch
