import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import same_weights, shrunk_demo, shrunk_dinov2, tiny_model
from torch import nn

from prob_owod.datasets.images.scenes import OUTLINES
from prob_owod.models.feature_cache import FeatureCache
from prob_owod.workflows.run.stages import run_recipe


class CountingBackbone(nn.Module):
    def __init__(self, seed=0, stride=2):
        super().__init__()
        torch.manual_seed(seed)
        self.layer, self.images = nn.Conv2d(3, 5, 3, stride).requires_grad_(False), 0

    def forward(self, images):
        self.images += len(images)
        features = self.layer(images)
        return features, features[:, :2, ::2, ::2]


IMAGES = torch.randn(3, 3, 12, 16, generator=torch.Generator().manual_seed(0))


def entries(folder):
    return sorted(Path(folder).rglob("*.safetensors"))


def test_a_hit_is_the_miss_again_in_any_batch(tmp_path):
    backbone = CountingBackbone()
    first = FeatureCache(backbone, tmp_path / "cache")(IMAGES)
    again = FeatureCache(backbone, tmp_path / "cache")(IMAGES[[2, 0]])
    assert backbone.images == 3
    for miss, hit, exact in zip(first, again, backbone(IMAGES), strict=True):
        assert torch.equal(miss[[2, 0]], hit)
        torch.testing.assert_close(miss, exact, rtol=2**-8, atol=1e-6)
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


def test_nothing_stale_is_returned(tmp_path):
    FeatureCache(CountingBackbone(), tmp_path)(IMAGES[:1])
    retouched = IMAGES[:1].clone()
    retouched[0, 2, 11, 15] += 1e-3
    cases = [
        (CountingBackbone(seed=1), IMAGES[:1], False),
        (CountingBackbone(stride=1), IMAGES[:1], False),
        (CountingBackbone(), retouched, False),
        (CountingBackbone(), IMAGES[:1].reshape(1, 3, 16, 12), False),
        (CountingBackbone(), IMAGES[:1], True),
    ]
    for backbone, images, autocast in cases:
        with torch.autocast("cpu", enabled=autocast):
            FeatureCache(backbone, tmp_path)(images)
        assert backbone.images == 1


def test_a_damaged_entry_is_computed_again(tmp_path):
    backbone = CountingBackbone()
    cache = FeatureCache(backbone, tmp_path)
    expected = cache(IMAGES[:1])
    (entry,) = entries(tmp_path)
    entry.write_bytes(entry.read_bytes()[:-9])
    assert torch.equal(cache(IMAGES[:1])[0], expected[0])
    cache(IMAGES[:1])
    assert backbone.images == 2


def test_at_its_limit_it_deletes_what_earlier_processes_used_longest_ago(tmp_path):
    backbone, images = CountingBackbone(), torch.arange(6.0).view(6, 1, 1, 1).expand(6, 3, 12, 16)
    FeatureCache(backbone, tmp_path)(images[:3])
    earlier, size = entries(tmp_path), entries(tmp_path)[0].stat().st_size
    for age, entry in enumerate(earlier):
        os.utime(entry, (age, age))
    (mine := earlier[0].with_name("mine.safetensors")).write_bytes(bytes(10 * size))
    os.utime(mine, (0, 0))

    cache = FeatureCache(backbone, tmp_path, limit_gb=3.5 * size / 1e9)
    cache(images[3:4])
    assert [entry.exists() for entry in earlier] == [False, True, True]
    for _ in range(2):  # once it is full of its own, it keeps those, and so they hit
        backbone.images = 0
        assert torch.equal(cache(images)[0], FeatureCache(CountingBackbone(), tmp_path, 1e-9)(images)[0])
    assert backbone.images == 3 and len(entries(tmp_path)) == 3 + mine.exists() == 4


def test_a_run_says_beforehand_what_it_needs(scenes, tmp_path, capsys):
    recipe = shrunk_dinov2(scenes, feature_cache=str(tmp_path / "cache"), tasks=[list(OUTLINES)])
    run_recipe(recipe | {"train_cfg": {"by_epoch": True, "max_epochs": 6}}, tmp_path / "run")
    first = capsys.readouterr().out.splitlines()[0]
    needed = float(re.search(rf"need about (\d+) MB in {tmp_path}/cache, which keeps at most", first)[1])
    assert sum(path.stat().st_size for path in entries(tmp_path / "cache")) / 1e6 == pytest.approx(
        needed, rel=0.2
    )

    run_recipe(
        recipe | {"feature_cache": str(tmp_path / "small"), "feature_cache_gb": 0.001}, tmp_path / "again"
    )
    assert "at most 1 MB; the rest are computed each time" in capsys.readouterr().out
    assert 0.5e6 < sum(path.stat().st_size for path in entries(tmp_path / "small")) <= 1e6


def test_it_leaves_a_nearly_full_disk_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**30))
    assert len(FeatureCache(CountingBackbone(), tmp_path)(IMAGES)[0]) == 3
    assert not entries(tmp_path)


FROZEN = {"model.backbone.frozen_stages": 3, "tasks": [["disc", "cross"]], "exemplars": None}


def test_a_frozen_backbone_is_cached_without_being_asked(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run_recipe(shrunk_demo(scenes, **FROZEN), tmp_path / "cold")
    written = {path: path.stat().st_ino for path in entries(tmp_path / "prob-owod/features")}
    assert 24 < len(written) <= 2 * 24 + 9  # each scene and its mirror image, and the test scenes
    run_recipe(shrunk_demo(scenes, **FROZEN), tmp_path / "warm")
    assert {path: path.stat().st_ino for path in entries(tmp_path / "prob-owod/features")} == written
    assert same_weights(tmp_path / "cold/model.safetensors", tmp_path / "warm/model.safetensors")


def test_freely_augmented_images_are_not_stored(scenes, tmp_path):
    recipe = shrunk_demo(scenes, **FROZEN, feature_cache=str(tmp_path / "cache"))
    recipe["train_dataloader"]["dataset"]["pipeline"].insert(2, {"type": "PhotoMetricDistortion"})
    run_recipe(recipe, tmp_path / "run")
    assert len(entries(tmp_path / "cache")) == 9


def test_a_backbone_that_learns_or_varies_is_not_frozen():
    assert tiny_model(**{"model.backbone.frozen_stages": 3}).has_frozen_backbone()
    assert not tiny_model(**{"model.backbone.frozen_stages": 2}).has_frozen_backbone()
    with_batch_statistics = tiny_model().eval()
    with_batch_statistics.backbone.requires_grad_(False)
    assert not with_batch_statistics.has_frozen_backbone()
    assert not with_batch_statistics.backbone.training
