"""The whole open-world loop on generated scenes, and the controls that show it is no accident."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..classes import TaskClasses
from ..datasets.reading import read_annotations
from ..datasets.scenes import write_scenes
from ..evaluation.scoring import evaluate
from ..evaluation.table import format_table
from ..files import write_json
from .pictures import draw_grid
from .predict import predict_dataset
from .recipe import load_recipe
from .run import run_recipe

SCENES = {"train": 3000, "test": 400}
PICTURES = {"t1-base": "before.png", "t2-replay": "after.png"}


def run_demo(out: Path, seed: int = 0, options: Mapping[str, Any] | None = None) -> str:
    """Returns the closing report. Run again on the same folder, it resumes."""
    scenes = out / f"scenes-seed-{seed}"
    recipe = load_recipe("demo", {"data_root": str(scenes), "randomness.seed": seed, **(options or {})})
    ours = [out / name for name in (*PICTURES.values(), "control.json")]
    write_scenes(scenes, SCENES, seed)
    results = run_recipe(recipe, out, extra_outputs=ours)
    reports = {stage: by_protocol["clean"] for stage, by_protocol in results["stages"].items()}

    split = recipe["test_dataloader"]["dataset"]["split"]
    images = read_annotations(scenes, split).images
    for stage, picture in PICTURES.items():
        if stage not in reports:
            continue
        dataset_meta, detections = predict_dataset(out / stage, scenes, split)
        classes = TaskClasses.from_meta(dataset_meta)
        draw_grid(out / picture, images[:8], detections, dataset_meta)
        if not classes.previous:
            unknown = detections.labels == classes.unknown_label
            scores = detections.scores.copy()
            scores[unknown] = np.random.default_rng(seed).permutation(scores[unknown])
            control = evaluate(images, detections._replace(scores=scores), classes)
            write_json(out / "control.json", control)
            reports = {stage: reports[stage], "  shuffled": control, **reports}

    first, second = (", ".join(names) for names in recipe["tasks"][:2])
    return (
        f"{format_table(reports)}\n\n"
        f"t1-base knows {first}; to it, {second} are unknown.\n"
        "shuffled is the same model with its unknown boxes in random order.\n"
        "t2-learn has learned the new classes and forgets the old; t2-replay has seen the exemplars again.\n"
        f"All scenes are generated, and these were held out. Pictures: {ours[0]} and {ours[1]}"
    )
