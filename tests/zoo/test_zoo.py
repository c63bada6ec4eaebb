"""The index, and downloads of the authors' archive from a server of our own."""

import io
import os
import tarfile
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest
import torch
import yaml
from loopback import kept_in
from mmengine import Config
from mmengine.runner import Runner
from support import PROB, REPOSITORY, cfg_options, on_two_ranks, prob, read, refusal, run

from prob_owod import benchmark_tasks, config_path, load_model
from prob_owod.engine.plain_config import inference_config
from prob_owod.errors import InputError
from prob_owod.evaluation.published import published_row
from prob_owod.workflows.run.planning import plan_stages
from prob_owod.workflows.run.recipe import load_recipe
from prob_owod.zoo.fetching import fetch_model
from prob_owod.zoo.index import named_model, result_tables, zoo_models

NAME, MEMBER = "prob-r50-m-owodb-t2", "exps/MOWODB/PROB/t2.pth"


def saved(content):
    torch.save(content, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(scope="module")
def release(standin):
    return saved(standin["checkpoint"]())


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz", compresslevel=0) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def test_each_entry_has_its_recipes_config_and_the_papers_figures():
    (metafile,) = yaml.safe_load((REPOSITORY / "model-index.yml").read_text())["Import"]
    index = yaml.safe_load((REPOSITORY / metafile).read_text())
    assert (REPOSITORY / index["Collections"][0]["README"]).is_file()
    assert [entry["Name"] for entry in index["Models"]] == list(zoo_models()) and len(zoo_models()) == 10
    for entry in index["Models"]:
        recipe, _, task = Path(entry["Config"]).stem.rpartition("-t")
        stage = [stage for stage in plan_stages(load_recipe(recipe), Path()) if stage.task == int(task)][-1]
        assert inference_config(Config.fromfile(REPOSITORY / entry["Config"]).to_dict()) == inference_config(
            stage.config
        )
        if not (model := named_model(entry["Name"])).url:
            assert (REPOSITORY / entry["Weights"]).read_bytes() == model.path.read_bytes()
            continue
        ((result,), benchmark) = entry["Results"], recipe[-7:].upper()
        figures = published_row(benchmark_tasks(benchmark), f"{benchmark}/test")["tasks"][int(task) - 1]
        assert result["Source"] == "Reported by the authors"
        assert result["Metrics"]["Known mAP"] == figures.get("known_mAP", figures["current_mAP"])
        assert result["Metrics"].get("Unknown recall") == figures.get("unknown_recall")


def test_the_list_and_the_docs_show_the_index():
    listed, page = run(PROB, "zoo", "list").stdout, (REPOSITORY / "projects/prob/README.md").read_text()
    for source, (headings, *rows) in result_tables().items():
        lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
        lines.insert(1, "|---" * len(headings) + "|")
        assert "\n".join([f"### {source}", "", *lines, "\n"]) in page
        section = listed.partition(source)[2].partition("\n\n")[0]
        assert [line.split()[0] for line in section.splitlines()[2:]] == [row[0] for row in rows]
    assert "prob zoo list" in refusal("zoo", "get", "prob-r50")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_one_download_gives_every_model_of_the_archive(pack, release, standin, server, tmp_path):
    other = {"model": standin["checkpoint"](1)["model"]}
    members = {"SOWODB/PROB/t1.pth": saved(other), "../../escaped.txt": b"x", MEMBER: release}
    (server.folder / "prob-release").write_bytes(pack(members))
    assert len(load_model(NAME).classes.names) == 41
    classifier = load_model("prob://prob-r50-s-owodb-t1").bbox_head.classifier
    assert classifier.weight.equal(other["model"]["class_embed.0.weight"][[*range(19), 80]])
    assert len(server.requests) == 1
    assert kept_in(tmp_path / "cache") == [f"{NAME}.safetensors", "prob-r50-s-owodb-t1.safetensors"]


class RunsCode:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_a_bad_download_is_refused_and_leaves_nothing(release, server, tmp_path):
    whole = zipped({MEMBER: release})
    wrong_task = {
        "model": {},
        "args": Namespace(dataset="TOWOD", PREV_INTRODUCED_CLS=0, CUR_INTRODUCED_CLS=20),
    }
    for content, cut_after, cause in [
        (whole, 10**6, "Cannot download"),
        (whole[: 10**6], None, "damaged"),
        (whole[: 10**6] + bytes(8) + whole[10**6 + 8 :], None, "damaged"),
        (tarred({MEMBER: release[: 10**6]})[: 10**5], None, "damaged"),
        (tarred({MEMBER: release[: 10**6] + bytes(8) + release[10**6 + 8 :]}), None, "CRC"),
        (b"<html>Too many users have viewed this file</html>", None, "damaged"),
        (zipped({"MOWODB/PROB/t1.pth": b"x"}), None, "that holds MOWODB/PROB/t2.pth"),
        (zipped({MEMBER: saved(wrong_task)}), None, "from task 1"),
        (zipped({MEMBER: saved({"model": {}})}), None, "not the paper's model"),
        (zipped({MEMBER: saved({"model": RunsCode(tmp_path / "ran")})}), None, "could run code"),
    ]:
        (server.folder / "prob-release").write_bytes(content)
        server.cut_after = cut_after
        with pytest.raises(InputError, match=f"(?s){cause}.*prob zoo get {NAME} --from MOWODB"):
            load_model(NAME)
        assert not kept_in(tmp_path / "cache")
    assert not (tmp_path / "ran").exists()


def test_a_file_fetched_by_hand_fills_the_cache_and_mends_it(release, server, tmp_path):
    (tmp_path / "t2.pth").write_bytes(release)
    cached = Path(prob("zoo", "get", NAME, "--from", tmp_path / "t2.pth").stdout.strip())
    whole = cached.read_bytes()
    cached.write_bytes(whole[:-1])
    assert fetch_model(named_model(NAME), tmp_path / "t2.pth").stat().st_size == len(whole)
    (tmp_path / "t2.pth").write_bytes(release[:-100])
    with pytest.raises(InputError, match="cut short"):
        fetch_model(named_model(NAME), tmp_path / "t2.pth")
    assert cached.stat().st_size == len(whole)
    assert not server.requests and (tmp_path / "t2.pth").exists()


def test_two_ranks_test_a_model_by_its_name_with_one_download(release, server, miniature, tmp_path):
    (server.folder / "prob-release").write_bytes(zipped({MEMBER: release}))
    options = {
        "test_dataloader.dataset.data_root": miniature,
        "test_dataloader.dataset.id_lists.folder": miniature / "lists",
        "test_dataloader.dataset.id_lists.published": False,
        "test_dataloader.dataset.pipeline.1.scale": "(100,80)",
    }
    on_two_ranks(
        "dist_test.sh", config_path(NAME), f"prob://{NAME}", 2, "--work-dir", tmp_path, *cfg_options(options)
    )
    (report,) = map(read, tmp_path.glob("*/owod_paper.json"))
    assert (report["images"], len(report["AP_by_class"]), len(server.requests)) == (5, 40, 1)

    config = Config.fromfile(config_path("prob-r50-s-owodb-t2"))
    config.update(load_from=f"prob://{NAME}", work_dir=str(tmp_path))
    with pytest.raises(InputError, match="checkpoint's classes"):
        Runner.from_cfg(config).load_or_resume()
