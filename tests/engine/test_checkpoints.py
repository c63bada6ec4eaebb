import os
from importlib.resources import files

import pytest
import torch
from loopback import kept_in
from mmengine import Config
from mmengine.runner import CheckpointLoader
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from prob_owod import load_model
from prob_owod.engine.plain_config import (
    config_from_json,
    config_from_python,
    config_to_json,
    config_to_python,
)
from prob_owod.errors import InputError
from prob_owod.files import write_atomically


class Reduces:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def header(path):
    with safe_open(path, "pt") as file:
        return file.metadata()


def test_a_checkpoint_and_the_model_file_give_the_same_model(finished_run):
    folder, checkpoint = load_model(finished_run), load_model(finished_run / "t2-replay/epoch_2.pth")
    torch.testing.assert_close(folder.state_dict(), checkpoint.state_dict(), rtol=0, atol=0)
    assert folder.dataset_meta == checkpoint.dataset_meta
    assert folder.cfg.to_dict() == checkpoint.cfg.to_dict()
    assert all(parameter.requires_grad for parameter in folder.parameters())


def test_a_model_file_holds_no_paths(finished_run):
    assert "/" not in header(finished_run / "model.safetensors")["prob_config"]


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    for payload in (Reduces(os.mkdir, (str(tmp_path / "ran"),)), Reduces(getattr, (torch.Size, "mro"))):
        torch.save({"state_dict": {}, "meta": {"x": payload}}, tmp_path / "model.pth")
        with pytest.raises(InputError, match="refused"):
            CheckpointLoader.load_checkpoint(str(tmp_path / "model.pth"))
    assert not (tmp_path / "ran").exists()


def test_code_in_an_embedded_config_never_reaches_mmengine(finished_run, tmp_path):
    checkpoint = CheckpointLoader.load_checkpoint(str(finished_run / "t1-base/epoch_2.pth"))
    code = checkpoint["meta"]["cfg"] + "marker = print('ran')\n"
    checkpoint["meta"].update(cfg=code, config=code)
    checkpoint["message_hub"]["runtime_info"]["cfg"] = code
    torch.save(checkpoint, tmp_path / "model.pth")
    loaded = CheckpointLoader.load_checkpoint(str(tmp_path / "model.pth"))
    assert "marker" not in repr([loaded["meta"], loaded["message_hub"]["runtime_info"]])


@pytest.mark.parametrize(
    ("key", "old", "new", "message"),
    [
        ("prob_config", '"ChannelMapper"', '"os.getcwd"', "registered classes only"),
        ("prob_config", '"ChannelMapper"', '"ChannelMapper", "x=print()": 1', "registered classes only"),
        ("prob_config", '"ChannelMapper"', '"CameraMotionCompensation"', "registered classes only"),
        ("prob_format_version", "2", "3", "format version 3"),
    ],
)
def test_a_model_file_with_a_bad_header_is_refused(finished_run, tmp_path, key, old, new, message):
    source = finished_run / "model.safetensors"
    save_file(
        load_file(source),
        tmp_path / source.name,
        {**header(source), key: header(source)[key].replace(old, new)},
    )
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


@pytest.mark.parametrize("name", ["model.safetensors", "epoch_2.pth"])
@pytest.mark.parametrize("length", [0, 50_000])
def test_a_truncated_file_is_refused(finished_run, tmp_path, name, length):
    (tmp_path / name).write_bytes((finished_run / "t1-base" / name).read_bytes()[:length])
    with pytest.raises(InputError, match="cut short"):
        load_model(tmp_path / name)


def test_a_refused_download_leaves_the_cache_empty(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    torch.save({"x": torch.ones(1)}, server.folder / "good.pth")
    torch.save({"x": Reduces(os.getcwd, ())}, server.folder / "bad.pth")
    for name, message in (("bad", "refused"), ("absent", "Fetch it by hand")):
        with pytest.raises(InputError, match=message):
            CheckpointLoader.load_checkpoint(f"{server.address}/{name}.pth")
    assert not kept_in(tmp_path / "hub/checkpoints")
    assert CheckpointLoader.load_checkpoint(f"{server.address}/good.pth")["x"] == 1


def foreign_checkpoint(path, **changes):
    config = Config.fromfile(files("mmdet") / ".mim/configs/faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py")
    config.merge_from_dict(changes)
    torch.save(
        {"state_dict": {"x": torch.ones(1)}, "meta": {"cfg": config_to_python(config.to_dict())}}, path
    )
    return config.to_dict(), CheckpointLoader.load_checkpoint(str(path))["meta"].get("cfg")


def test_another_models_checkpoint_keeps_its_whole_config(tmp_path):
    config, text = foreign_checkpoint(tmp_path / "model.pth", custom_imports={"imports": ["this"]})
    del config["custom_imports"], config["visualizer"]["vis_backends"]
    assert config_from_python(text) == config
    with pytest.raises(FileNotFoundError):
        CheckpointLoader.load_checkpoint(str(tmp_path / "absent.pth"))


@pytest.mark.parametrize(
    "name", ["os.getcwd", "this", "CameraMotionCompensation", "mmdet.CameraMotionCompensation"]
)
def test_but_not_one_that_would_import_or_run_code(tmp_path, name):
    assert foreign_checkpoint(tmp_path / "model.pth", **{"model.neck.type": name})[1] is None


@pytest.mark.parametrize("text", ['_base_ = "other.py"', """model = {"a': print(1), 'b": 1}"""])
def test_nor_one_that_hides_code_in_a_base_or_a_key(tmp_path, text):
    torch.save({"state_dict": {}, "meta": {"cfg": text}}, tmp_path / "model.pth")
    assert CheckpointLoader.load_checkpoint(str(tmp_path / "model.pth"))["meta"] == {}


def test_a_download_that_pytorch_cached_is_found(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save({"x": 1}, tmp_path / "hub/checkpoints/resnet.pth")
    assert CheckpointLoader.load_checkpoint(f"{server.address}/resnet.pth") == {"x": 1}
    torch.save({"x": Reduces(os.getcwd, ())}, tmp_path / "hub/checkpoints/resnet.pth")
    with pytest.raises(InputError, match="refused"):
        CheckpointLoader.load_checkpoint(f"{server.address}/resnet.pth")
    assert (tmp_path / "hub/checkpoints/resnet.pth").exists()


def test_text_stays_text_in_a_config(tmp_path):
    names = [
        "it's",
        '"',
        "\\",
        "{{ fileDirname }}",
        "{{$HOME:x}}",
        "{{_base_.x}}",
        "a\nb",
        "café",
        "=1+1",
        "_base_ = 1",
    ]
    config = {"names": names, "nested": {"scale": (1, 2), "items": [{"a": None}]}}
    text = config_to_python(config)
    (tmp_path / "config.py").write_text(text, "utf-8")
    assert Config.fromfile(tmp_path / "config.py").to_dict() == config
    assert config_from_python(text) == config
    assert config_from_json(config_to_json(config)) == config


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
