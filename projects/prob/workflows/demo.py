"""The whole open-world loop on generated scenes, and the controls that show it is no accident."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.images.scenes import OUTLINES, write_scenes
from ..datasets.reading import read_annotations
from ..devices import choose_device
from ..evaluation.scoring import evaluate
from ..evaluation.table import format_table
from ..files import lock_folder, write_json
from ..inference.datasets import predict_records
from ..inference.detector import Detector
from ..outputs import Outputs
from .pictures import draw_grid
from .run.idle_options import refuse_idle_options
from .run.recipe import load_recipe
from .run.stages import run_recipe

SCENES = {"train": 3000, "test": 400}
_BEFORE, _AFTER, _CONTROL = "before.png", "after.png", "shuffled.json"


def run_demo(
    out: Path, seed: int = 0, options: Mapping[str, Any] | None = None, device: str | None = None
) -> str:
    """Returns the closing report. Run again on the same folder, it resumes."""
    scenes = out / f"scenes-seed-{seed}"
    recipe = load_recipe("demo", {"data_root": str(scenes), "randomness.seed": seed, **(options or {})})
    refuse_idle_options(recipe, options or {})
    device = choose_device(device)
    write_scenes(scenes, SCENES, seed)
    results = run_recipe(recipe, out, extra_outputs={"demo": (_BEFORE, _AFTER, _CONTROL)}, device=device)
    reports = {stage: next(iter(by_protocol.values())) for stage, by_protocol in results["stages"].items()}

    images = read_annotations(scenes, "test").images
    first_model = Detector(out / "t1-base", device, batch_size=16)
    classes, first = first_model.model.classes, predict_records(first_model, images)
    unknown, scores = first.labels == classes.unknown_label, first.scores.copy()
    scores[unknown] = np.random.default_rng(seed).permutation(scores[unknown])
    control = evaluate(images, first._replace(scores=scores), classes)
    with lock_folder(out), Outputs(out, "demo").replacing() as staging:
        draw_grid(staging / _BEFORE, images[:8], first_model)
        draw_grid(staging / _AFTER, images[:8], Detector(out, device))
        write_json(staging / _CONTROL, control)

    later = [name for name in OUTLINES if name not in classes.known]
    return (
        f"{format_table({'t1-base': reports['t1-base'], '  shuffled': control, **reports})}\n\n"
        f"t1-base    knows {', '.join(classes.known)}; {', '.join(later)} are unknown to it\n"
        "shuffled   the same boxes, with the unknown ones in random order\n"
        "t2-learn   has learned the new classes, with no replay\n"
        "t2-replay  has then seen the exemplars again\n\n"
        f"The scenes are generated, and these were held out. Pictures: {out / _BEFORE} and {out / _AFTER}"
    )
