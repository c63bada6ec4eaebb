"""Every shipped recipe against the method's description, and through all its stages."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from mmdet.datasets import VOCDataset
from support import SMALL_DINOV2, cfg_options, manual_example, prob, read, sample, tiny_model

from prob_owod import load_model
from prob_owod.config_files import recipe_names
from prob_owod.engine.checkpoints import load_from_path
from prob_owod.evaluation.published import published_row
from prob_owod.pseudo_labels.label_file import photo_key, write_labels
from prob_owod.workflows.run.planning import plan_stages
from prob_owod.workflows.run.recipe import load_recipe
from prob_owod.workflows.run.stages import format_results, run_recipe
from prob_owod.zoo.index import model_path

RECIPES = [name for name in recipe_names() if name != "demo"]
ABLATIONS = {  # what each changes in prob-r50-m-owodb
    "prob-r50-m-owodb-obj": {"model.bbox_head.loss.objectness_weight": 0},
    "prob-r50-m-owodb-l2": {"model.bbox_head.objectness.gaussian": "identity"},
    "prob-r50-m-owodb-il": {"exemplars.strategy": "random"},
    "prob-r50-m-owodb-full": {"model.bbox_head.objectness.gaussian": "full"},
}
BRIEF = {"train_cfg.max_epochs": 1, "train_dataloader.num_workers": 0, "test_dataloader.num_workers": 0}
SMALL_R50 = {
    "model.backbone.init_cfg": None,
    "model.backbone.stem_channels": 2,
    "model.backbone.base_channels": 2,
    "model.neck.in_channels": [16, 32, 64],
    "model.encoder.num_layers": 1,
    "model.decoder.num_layers": 1,
    "model.num_queries": 20,
    "image_scale": 0.1,
}


def labels_for(miniature):
    labels = torch.tensor([[0.6, 0.6, 0.9, 0.9]]), torch.tensor([0.5])
    write_labels(miniature / "unknown.npz", {photo_key(path): labels for path in miniature.rglob("*.jpg")})
    return miniature / "unknown.npz"


def shrunk(name, miniature):
    options = {**BRIEF, **(SMALL_DINOV2 if "dinov2" in name else SMALL_R50)}
    if name.endswith("overfit"):
        options |= {"train_dataloader.dataset.indices": 2, "test_dataloader.dataset.indices": 2}
    if "-dino-" in name:
        options["model.dn_cfg.group_cfg.num_dn_queries"] = 10
    if name.endswith("compiled"):
        options["custom_hooks.0.backend"] = "eager"
    if "dinov2" in name and "path" in load_recipe(name)["pseudo_labels"]:
        options |= {"pseudo_labels.path": str(labels_for(miniature)), "train_dataloader.batch_size": 4}
    if name.endswith("self-trained"):
        teacher = str(model_path(name))
        options |= {"load_from": teacher, "pseudo_labels.previous": teacher, "train_dataloader.batch_size": 4}
    lists = {"id_lists.folder": str(miniature / "lists"), "id_lists.published": False}
    return {**options, **lists, "data_root": str(miniature)}


@pytest.mark.parametrize("name", RECIPES)
def test_it_runs_through_all_its_stages(name, miniature, tmp_path):
    recipe = load_recipe(name, shrunk(name, miniature))
    results, tasks = run_recipe(recipe, tmp_path), recipe["tasks"]
    later = [f"t{task}-{kind}" for task in range(2, len(tasks) + 1) for kind in ("learn", "replay")]
    assert list(results["stages"]) == ["t1-base", *later]
    known = [label for task in tasks for label in task]
    assert load_model(tmp_path).dataset_meta["classes"] == (*known, "unknown")
    assert ("as reported" in format_results(results)) == (len(tasks) > 1 and "ablation" not in name)
    if "owodb" in name:
        first = results["stages"]["t1-base"]
        assert (first["clean"]["images"], first["paper"]["images"]) == (
            (4, 5) if "m-owodb" in name else (2, 2)
        )
        memory = read(tmp_path / "t4-learn/memory.json")
        assert memory["classes"] == known and len(memory["images"]) >= 8  # from every task's list
        if name == "d-detr-r50-m-owodb":
            assert {stage["clean"]["unknown_boxes_per_image"] for stage in results["stages"].values()} == {0}
    shutil.rmtree(tmp_path)


def test_the_command_stops_at_a_task_and_prints_the_papers_table(miniature, tmp_path):
    options = {**BRIEF, **SMALL_R50, "id_lists.published": False}
    places = ["--data-root", miniature, "--id-lists", miniature / "lists", "--work-dir", tmp_path]
    output = prob("run", "prob-r50-m-owodb-l2", *places, "--last-task", 1, *cfg_options(options)).stdout
    *_, clean, paper, reported = (re.split(r"\s{2,}", line) for line in output.splitlines())
    first = read(tmp_path / "results.json")["stages"]["t1-base"]["paper"]
    assert paper == [
        "This run, paper protocol",
        f"{first['unknown_recall']:.1f}",
        f"{first['current_mAP']:.1f}",
        *"-" * 11,
    ]
    assert clean[0] == "This run, clean protocol"
    assert reported[:4] == ["PROB-L2, as reported", "22.9", "53.4", "19.8"]

    recipe = load_recipe("prob-r50-m-owodb-l2", shrunk("r50", miniature))
    assert len(run_recipe(recipe, tmp_path, last_task=2)["stages"]) == 3


@pytest.fixture(scope="module")
def method(shared):
    return (shared / "METHOD.md").read_text()


def numbers(text):
    return list(map(int, re.findall(r"\d+", text)))


def classes_in(method, column):
    rows = [row.split(" | ") for row in re.findall(r"^\| [1-4] \| (.*) \|$", method, re.M)]
    cells = [row[0] if row[column] == "the same" else row[column] for row in rows]
    voc = sorted(VOCDataset.METAINFO["classes"])
    return [voc if cell.startswith("the 20 VOC") else cell.split(", ") for cell in cells]


def rates(stage):
    wrapper = stage.config["optim_wrapper"]
    lr, slow = wrapper["optimizer"]["lr"], wrapper["paramwise_cfg"]["custom_keys"]
    return pytest.approx([lr, *(lr * slow[key]["lr_mult"] for key in ("backbone", "sampling_offsets"))])


def schedule(stage):
    drops = [step["step_size"] for step in stage.config["param_scheduler"] or []]
    return [stage.config["train_cfg"]["max_epochs"], *drops]


def check_optimizer(stages):
    for stage in stages:
        assert rates(stage) == ([2e-5, 2e-5, 2e-6] if stage.kind == "learn" else [2e-4, 2e-5, 2e-5])
        assert stage.config["train_dataloader"]["batch_size"] == 5
        assert {"type": "TotalBatchHook", "size": 20} in stage.config["custom_hooks"]


@pytest.mark.parametrize("name", [name for name in RECIPES if "owodb" in name])
def test_an_owod_recipe_follows_the_method(name, method):
    benchmark = "S-OWODB" if "s-owodb" in name else "M-OWODB"
    row = re.search(rf"^\| {benchmark} epochs \(drop\) \|(.*)\|$", method, re.M)[1]
    base, learn, replay, budgets = map(numbers, row.split("|"))
    stages = plan_stages(load_recipe(name), Path("/run"))
    learning = [stage for stage in stages if stage.kind != "replay"]
    assert [list(stage.classes.current) for stage in learning] == classes_in(method, benchmark == "S-OWODB")
    assert [stage.memory_policy.budget for stage in learning] == budgets
    assert [stage.memory_policy.per_class for stage in learning] == [50, 50, 50, 40]
    assert [stage.dataset("train_dataloader")["split"][-1] for stage in learning] == [
        f"{benchmark}/t{task}" for task in (1, 2, 3, 4)
    ]
    assert "toothbrush" not in repr(stages[-3].config)
    if "r50" in name:
        assert [number for stage in learning for number in schedule(stage)] == base + learn
        assert [number for stage in stages[2::2] for number in schedule(stage)] == replay
        check_optimizer(stages)
    if name == f"prob-r50-{benchmark.lower()}":
        weight = stages[0].config["model"]["bbox_head"]["loss"]["objectness_weight"]
        assert weight == {"M-OWODB": 8e-4, "S-OWODB": 1e-3}[benchmark]


@pytest.mark.parametrize("first", [10, 15, 19])
def test_a_voc_recipe_follows_the_method(first, method):
    words = re.search(
        r"(\d+) base epochs, (\d+) to learn, (\d+) of replay, (\d+) exemplars per class", method
    )
    base, learn, replay, per_class = map(int, words.groups())
    stages = plan_stages(load_recipe(f"prob-r50-voc-{first}+{20 - first}"), Path("/run"))
    names = classes_in(method, 0)[0]
    assert [list(stage.classes.current) for stage in stages] == [names[:first], names[first:], names[first:]]
    assert list(map(schedule, stages)) == [[base, 35], [learn], [replay, 40]]
    policies = [(stage.memory_policy.per_class, stage.memory_policy.budget) for stage in stages[:2]]
    assert policies == [(per_class, 50 * first), (per_class, 1000)]
    check_optimizer(stages)


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ablation_changes_one_thing(name):
    unnamed = {"compare_with": None}
    assert load_recipe(name, unnamed) == load_recipe("prob-r50-m-owodb", {**ABLATIONS[name], **unnamed})


@pytest.mark.parametrize(
    ("name", "unknown_learns"), [("d-detr-r50-m-owodb", False), ("d-detr-r50-m-owodb-upper-bound", True)]
)
def test_d_detr_scores_by_class_alone_and_takes_no_background_for_unknown(name, unknown_learns):
    model, image = tiny_model(recipe=name, **SMALL_R50), torch.randn(1, 3, 64, 64)
    sum(model(image, [sample((64, 64), boxes=[[5, 5, 40, 40]], labels=[0])], mode="loss").values()).backward()
    assert model.bbox_head.classifier.bias.grad[-1].sign() == unknown_learns  # pushed down, or left alone
    with torch.no_grad():
        (result,) = model.eval()(image, [sample((64, 64))], mode="predict")
        logits = model(image, [sample((64, 64))], mode="tensor").logits[-1, 0, :, : 2 + unknown_learns]
    torch.testing.assert_close(
        result.pred_instances.scores, logits.sigmoid().flatten().sort(descending=True).values
    )


def test_the_published_rows_are_the_papers(shared):
    paper = " ".join((shared / "paper-summary.txt").read_text().split())
    names = {"PROB": "PROB (Ours)", "Upper bound": "Upper Bound"}
    seen = set()
    for name in RECIPES:
        recipe = load_recipe(name)
        split = recipe["test_dataloader"]["dataset"]["split"]
        if row := published_row(recipe["tasks"], split, recipe.get("compare_with")):
            cells = [str(value or "-") for task in row["tasks"] for value in task.values()]
            heading = row["benchmark"].removeprefix("VOC ").replace("+", " + ")
            section = paper[re.search(re.escape(heading) + " (setting|Benchmark)", paper).end() :]
            label = names.get(row["method"], row["method"])
            assert re.search(re.escape(label) + r" ([\d. -]+) ", section)[1].split()[: len(cells)] == cells
            seen.add((row["benchmark"], row["method"]))
    assert len(seen) == 10


def test_a_users_config_changes_the_backbone_and_the_classes_and_trains(scenes, tmp_path, monkeypatch, tool):
    """The config is the one in the manual."""
    text = manual_example("configs.md", "mine.py")
    (tmp_path / "mine.py").write_text(text)
    options = {
        **BRIEF,
        "model.backbone.init_cfg": None,
        "model.encoder.num_layers": 1,
        "model.decoder.num_layers": 1,
        "train_dataloader.dataset.data_root": scenes,
        "train_dataloader.dataset.indices": 2,
        "train_dataloader.batch_size": 1,
    }
    monkeypatch.chdir(tmp_path)
    tool("train.py", "mine.py", "--work-dir", "out", *cfg_options(options))
    model = load_model(tmp_path / "out")
    checkpoint = load_from_path(tmp_path / "out/epoch_1.pth")
    names = [name for name, weights in model.named_parameters() if weights.requires_grad]
    groups = [group for group in checkpoint["optimizer"]["param_groups"] if "lr" in group]
    rates = dict(zip(names, (group["initial_lr"] for group in groups), strict=True))
    assert [rates["backbone.layer4.0.conv1.weight"], rates["level_embed"]] == pytest.approx([2e-5, 2e-4])
    assert checkpoint["param_schedulers"][0]["step_size"] == 10
    assert (model.backbone.depth, model.dataset_meta["classes"]) == (18, ("disc", "star", "unknown"))
