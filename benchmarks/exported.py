"""ONNX Runtime beside PyTorch, from the same pixels to the same boxes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime
import torch

from prob_owod import load_model
from prob_owod.zoo.export import INPUT, FromPixels, export_onnx

from . import sides
from .sides import Case
from .timing import print_table, seconds


def _papers_model() -> torch.nn.Module:
    config = sides.our_config()
    model = sides.build(config, "cpu").eval()
    model.cfg = config
    return model


def report(device: str) -> None:
    models = {
        "Default": (load_model, [Case(1, 560, 560), Case(4, 280, 280)]),
        "The paper's": (_papers_model, [Case(1, 800, 1066), Case(4, 240, 320)]),
    }

    @torch.no_grad()
    def rows(path: Path) -> Iterator[list[str]]:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it would slow PyTorch
        for name, (build, cases) in models.items():
            export_onnx(detector := build(), path)
            session, model = onnxruntime.InferenceSession(path, options), FromPixels(detector)
            for case in cases:
                images = torch.stack(sides.batch(case)["inputs"]).permute(0, 2, 3, 1).contiguous()
                in_onnx = partial(session.run, None, {INPUT: images.numpy()})
                gap = abs(in_onnx()[1] - model(images).scores.numpy()).max()
                theirs, ours = seconds(in_onnx), seconds(partial(model, images))
                yield [name, str(case), f"{ours:.3f} / {theirs:.3f}", f"{ours / theirs:.2f}x", f"{gap:.0e}"]

    headings = ["Model", "Images", "Seconds, PyTorch / ONNX Runtime", "Ratio", "Largest gap in a score"]
    with TemporaryDirectory() as folder:
        print_table("Exported models, in float32 on the CPU.", headings, rows(Path(folder, "model.onnx")))
