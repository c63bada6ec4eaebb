"""Time and memory at the usual size of a job, and at ten times that."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from . import generated
from .commands import PROB
from .generated import KNOWN
from .timing import print_table

_EXEMPLARS = """
import sys
from mmengine import Config
from mmengine.runner import Runner
runner = Runner.from_cfg(Config.fromfile(sys.argv[1]))
next(hook for hook in runner.hooks if type(hook).__name__ == "ExemplarMemoryHook").after_train(runner)
"""
_WRITE_PAGE = """
import sys, cv2, numpy, torch
from pathlib import Path
from prob_owod.classes import TaskClasses
from prob_owod.inference.results import InstanceData, ImageResult
from prob_owod.workflows.detect.review import Review
torch.manual_seed(0)
out, review, pixels = Path(sys.argv[1]), Review(TaskClasses((), ("cat",))), cv2.imread(sys.argv[2])
for index in range(int(sys.argv[3])):
    corners = 300 * torch.rand(3, 2)
    boxes = torch.cat([corners, corners + 100], 1)
    shown = InstanceData(bboxes=boxes, scores=torch.rand(3), labels=torch.ones(3).long())
    features = torch.randn(384, 1, 1).expand(-1, 40, 40)
    result = ImageResult(pixels=pixels, features=features, pred_instances=shown)
    review.add({"id": index, "file_name": f"{index}.jpg"}, out, result)
review.save(out)
"""
_OPEN_PAGE = """
import sys, shutil
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.goto(sys.argv[1])
    page.locator(".group input").first.fill("thing")
    with page.expect_download():
        page.click("#save")
"""


def _check(folder: Path, images: int) -> list:
    return [PROB, "check", generated.write_coco(folder, images)]


def _eval(folder: Path, images: int) -> list:
    data, found = (
        generated.write_voc(folder, images),
        generated.write_detections(folder / "found.json", images),
    )
    return [PROB, "eval", "--data", data, "--detections", found, "--known", ",".join(KNOWN)]


def _detect(folder: Path, images: int) -> list:
    return [PROB, "detect", generated.write_photos(folder / "photos", images), "--out", folder / "found"]


def _write_page(folder: Path, images: int) -> list:
    photo = generated.write_photos(folder / "photos", 1) / "0.jpg"
    return [sys.executable, "-c", _WRITE_PAGE, folder / "index.html", photo, images]


def _open_page(folder: Path, images: int) -> list:
    _measured(_write_page(folder, images))
    return [sys.executable, "-c", _OPEN_PAGE, (folder / "index.html").as_uri()]


def _exemplars(folder: Path, images: int) -> list:
    data, tasks = generated.write_coco(folder / "data", images), f"tasks=[[{','.join(generated.NAMES)}],]"
    options = ["--cfg-options", tasks, "test_dataloader.dataset.split=train", "exemplars.budget=850"]
    _measured([PROB, "run", "demo", "--data-root", data, "--work-dir", folder, "--configs-only", *options])
    return [sys.executable, "-Wignore", "-c", _EXEMPLARS, folder / "configs/t1-base.py"]


_JOBS: dict[str, tuple[Callable[[Path, int], list], int]] = {
    "`prob check`": (_check, 5000),
    "`prob eval`, 100 boxes an image": (_eval, 5000),
    "`prob detect`": (_detect, 30),
    "Writing the review page, 3 unknowns a photo": (_write_page, 1000),
    "Opening it, naming a group and saving": (_open_page, 1000),
    "Choosing exemplars with the demo's model": (_exemplars, 1000),
}


def _measured(command: list) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of its largest process."""
    # A child's peak starts from its parent's size, so a small process starts the command.
    script = "import os, sys; *_, status, usage = os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)"
    script += "; print(); print(usage.ru_maxrss); sys.exit(bool(status))"
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, command)])
    return time.perf_counter() - start, int(output.split()[-1]) * 1024 / 1e9


def report(device: str) -> None:
    def measure(prepare: Callable[[Path, int], list], images: int) -> tuple[float, float]:
        with TemporaryDirectory() as folder:
            return _measured(prepare(Path(folder), images))

    def rows() -> Iterator[list[str]]:
        for name, (prepare, images) in _JOBS.items():
            (took, peak), (more_time, more_peak) = (measure(prepare, size) for size in (images, 10 * images))
            times = [f"{took:.1f} / {more_time:.1f}", f"{more_time / took:.1f}x"]
            yield [
                name,
                f"{images:,} / {10 * images:,}",
                *times,
                f"{peak:.2f} / {more_peak:.2f}",
                f"{more_peak / peak:.1f}x",
            ]

    print_table("Whole processes.", ["Job", "Images", "Seconds", "Growth", "Peak GB", "Growth"], rows())
