"""A detector as one ONNX file: from pixels to scored boxes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from mmdet.models.layers import DeformableDetrTransformerEncoder
from torch import Tensor, nn
from torch.export import Dim

from ..errors import InputError
from ..files import write_atomically
from ..models.detector import PROBDETR
from ..models.found import Found
from ..models.frozen_vit import FrozenViT
from ..models.objectness import ProbObjectnessHead
from ..models.proposal_decoder import cell_boxes
from ..models.thresholds import thresholds_of

FORMAT_VERSION = 1
INPUT = "images"
LOWEST_TORCH = "2.11"  # the exporter of 2.9 cannot leave the image's size free
_NOT_IN_INFERENCE = ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")


@contextmanager
def _symbolic_level_shapes() -> Iterator[None]:
    """MMDetection's encoder takes its maps' sizes out of a tensor, where the exporter cannot follow them."""
    shapes = []

    def shape_as_tensor(level: Tensor) -> Tensor:
        shapes.append(level.shape[2:])
        return torch.tensor(level.shape)

    def reference_points(encoder: Any, level_shapes: Tensor, valid_ratios: Tensor, device: Any) -> Tensor:
        centres = torch.cat([cell_boxes(rows, columns, 1, device)[:, :2] for rows, columns in shapes])
        shapes.clear()
        return centres[:, None] * valid_ratios[:, None]

    with (
        mock.patch("torch._shape_as_tensor", shape_as_tensor),
        mock.patch.object(DeformableDetrTransformerEncoder, "get_encoder_reference_points", reference_points),
    ):
        yield


class FromPixels(nn.Module):
    """What the graph computes, in float32. It takes uint8 RGB images, (batch, height, width, 3)."""

    def __init__(self, detector: PROBDETR) -> None:
        super().__init__()
        self.detector = detector = deepcopy(detector)
        detector.precision = "float32"
        for module in detector.modules():
            if isinstance(module, ProbObjectnessHead) and module.gaussian == "full":  # ONNX has no Cholesky
                vars(module)["whitening"] = partial(torch.clone, module.whitening())
        # The exporter takes only submodules' weights for parameters.
        self.transformer = getattr(detector.backbone, "transformer", None)
        self.eval()

    def forward(self, images: Tensor) -> Found:
        preprocessor = self.detector.data_preprocessor
        inputs = images.permute(0, 3, 1, 2).float()
        if not self.detector.cfg.model.data_preprocessor.get("bgr_to_rgb"):
            inputs = inputs.flip(1)
        inputs = (inputs - getattr(preprocessor, "mean", 0)) / getattr(preprocessor, "std", 1)
        with _symbolic_level_shapes():
            return self.detector.find(self.detector.backbone_features(inputs))


# Recording each node's stack trace would take a fifth of the time.
@mock.patch("torch.fx.config.do_not_emit_stack_traces", True, create=True)
def export_onnx(detector: PROBDETR, out: Path) -> dict[str, Any]:
    """Returns the file's metadata."""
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
    program = torch.onnx.export(
        FromPixels(detector),
        (torch.zeros(2, resize["height"], resize["width"], 3, dtype=torch.uint8),),
        input_names=[INPUT],
        output_names=list(Found._fields),
        dynamic_shapes=({0: Dim("batch"), **sides},),
        opset_version=OPSET,
        custom_translation_table=TRANSLATIONS,
        dynamo=True,
        verbose=False,
    )
    assert program
    classes = detector.bbox_head.classes
    metadata = {
        "format_version": FORMAT_VERSION,
        "classes": classes,
        "thresholds": thresholds_of(detector.test_cfg, len(classes) - 1).tolist(),
        "preprocessing": {
            "pixels": "uint8 RGB, upright",
            "resize": resize,
            "sides": multiple if sides else "fixed",
        },
    }
    for output in program.model.graph.outputs:
        if output.shape and not isinstance(output.shape[1], int):  # a formula in the image's sides
            output.shape = type(output.shape)(["batch", "places", *output.shape[2:]])
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    write_atomically(out, program.model_proto.SerializeToString())
    return metadata


def _resizing(detector: PROBDETR) -> dict[str, Any]:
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


def _free_sides(detector: PROBDETR, resize: dict[str, Any]) -> tuple[dict[int, Any], int]:
    """The input's dimensions that may vary, and what they must be a multiple of."""
    if not isinstance(detector.backbone, FrozenViT):
        return {1: Dim("height", min=64), 2: Dim("width", min=64)}, 1
    patch = detector.backbone.patch
    if detector.backbone.window or resize["height"] % patch or resize["width"] % patch:
        # Tiling, or stretching to whole patches, is part of the graph.
        return {}, 1
    return {1: patch * Dim("rows", min=5), 2: patch * Dim("columns", min=5)}, patch
