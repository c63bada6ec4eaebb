"""M-OWODB's and S-OWODB's lists and folders."""

import hashlib
import shutil
from collections import Counter

import pytest
from loopback import kept_in
from miniature import COCO_SPELLING
from support import PROB, read, refusal, run, shrunk_demo

from prob_owod import benchmark_tasks
from prob_owod.datasets.dataset import OWODDataset
from prob_owod.datasets.protocol.id_lists import PUBLISHED_LISTS, IdLists
from prob_owod.datasets.reading import read_annotations
from prob_owod.errors import InputError
from prob_owod.workflows.run.recipe import load_recipe
from prob_owod.workflows.run.stages import run_recipe

# The lines of the four training lists, and of the test list.
COUNTS = {"M-OWODB": [16551, 45520, 39402, 40260, 10246], "S-OWODB": [89490, 55870, 39402, 38903, 4952]}


def own_lists(miniature):
    return IdLists(miniature / "lists", published=False)


@pytest.mark.parametrize("benchmark", COUNTS)
def test_the_lists_have_their_published_counts_and_checksums(benchmark, shared):
    lists = IdLists(shared / "data/splits")
    for part, count in zip(("t1", "t2", "t3", "t4", "test"), COUNTS[benchmark], strict=True):
        file, lines, sha256 = PUBLISHED_LISTS[f"{benchmark}/{part}"]
        assert len(lists.read(f"{benchmark}/{part}")) == lines == count
        assert hashlib.sha256((lists.folder / file).read_bytes()).hexdigest() == sha256
    assert len(set(lists.read("M-OWODB/test"))) == 9119


def test_a_list_may_be_saved_on_windows_but_not_changed(shared, tmp_path):
    ids = IdLists(shared / "data/splits").read("S-OWODB/test")
    path = tmp_path / "owdetr_test.txt"
    path.write_bytes("\r\n".join([*ids, "", ""]).encode("utf-8-sig"))
    assert IdLists(tmp_path).read("S-OWODB/test") == ids
    path.write_text("\n".join(ids[:-1]))
    with pytest.raises(InputError, match="it has 4,951 ids, and that has 4,952"):
        IdLists(tmp_path).read("S-OWODB/test")
    with pytest.raises(InputError, match=r"has no OWDETR/owdetr_t1_train\.txt\. Fetch it from https"):
        IdLists(tmp_path).read("S-OWODB/t1")


def test_a_list_is_downloaded_once_and_only_if_it_is_whole(shared, server, tmp_path):
    content = (shared / "data/splits/OWDETR/owdetr_test.txt").read_bytes()
    for served, cut_after, cause in (
        (content, 1000, "Cannot download"),
        (content.replace(b"9", b"8"), None, "checksum"),
    ):
        (server.folder / "owdetr_test.txt").write_bytes(served)
        server.cut_after = cut_after
        with pytest.raises(InputError, match=f"(?s){cause}.*--id-lists"):
            IdLists().read("S-OWODB/test")
        assert not kept_in(tmp_path / "cache")
    (server.folder / "owdetr_test.txt").write_bytes(content)
    assert IdLists().read("S-OWODB/test") == IdLists().read("S-OWODB/test") == content.decode().split()
    assert len(server.requests) == 3


def test_coco_gives_the_boxes_and_names_of_the_releases_conversion(shared, tmp_path):
    original = shared / "data/coco_original/instances_val2017.json"
    (tmp_path / "coco/annotations").mkdir(parents=True)
    (tmp_path / "coco/val2017").mkdir()
    shutil.copy(original, tmp_path / "coco/annotations")
    ids = [f"{image['id']:012}" for image in read(original)["images"]]
    for image_id in ids:
        (tmp_path / f"coco/val2017/{image_id}.jpg").touch()
    (tmp_path / "owdetr_test.txt").write_text("\n".join(ids))
    images = read_annotations(tmp_path, "S-OWODB/test", IdLists(tmp_path, published=False)).images
    names = {entry["id"]: entry["name"] for entry in read(original)["categories"]}
    respelt = {coco: voc for voc, coco in COCO_SPELLING.items()}
    expected = {image_id: [] for image_id in ids}
    for entry in read(original)["annotations"]:
        (x, y, w, h), name = entry["bbox"], names[entry["category_id"]]
        one_based = [int(x + 1), int(y + 1), int(x + w + 1), int(y + h + 1)]
        expected[f"{entry['image_id']:012}"].append((respelt.get(name, name), one_based, entry["iscrowd"]))
    ours = {
        image.id: [
            (name, [x1 + 1, y1 + 1, x2, y2], crowd) for name, (x1, y1, x2, y2), _, crowd in image.objects
        ]
        for image in images
    }
    assert ours == expected
    released = read(shared / "parity/metric_cases.json")["ground_truth"]["000000135561"]["objects"]
    assert [item[:2] for item in ours["000000135561"]] == [(item["name"], item["box"]) for item in released]


def test_ids_stay_text_and_repeats_are_counted(miniature):
    images = read_annotations(miniature, "M-OWODB/test", own_lists(miniature)).images
    assert [(image.id, image.path.parent.name, image.repeats) for image in images] == [
        ("000001", "JPEGImages", 1),
        ("000002", "JPEGImages", 1),
        ("000000000001", "val2017", 1),
        ("000000000002", "val2017", 2),
    ]


@pytest.mark.parametrize("future_as_unknown", [False, True])
def test_only_the_upper_bound_sees_later_classes(miniature, future_as_unknown):
    tasks = benchmark_tasks("M-OWODB")
    splits = [f"M-OWODB/t{task}" for task in (1, 2, 3, 4)]
    dataset = OWODDataset(
        tasks,
        str(miniature),
        splits,
        2,
        id_lists=vars(own_lists(miniature)),
        future_as_unknown=future_as_unknown,
    )
    instances = [item for index in range(len(dataset)) for item in dataset.get_data_info(index)["instances"]]
    # Each of the two images also has a person of task 1, a bowl of task 4, and a crowd region.
    assert Counter(item["bbox_label"] for item in instances) == Counter(
        [*range(20, 40), *[40, 40] * future_as_unknown]
    )


def test_a_run_names_all_that_is_missing_before_it_starts(miniature, tmp_path):
    data = shutil.copytree(
        miniature, tmp_path / "data", ignore=shutil.ignore_patterns("VOC2012", "000000000002.jpg")
    )
    options = {"data_root": str(data), "id_lists": vars(own_lists(miniature))}
    with pytest.raises(InputError) as refused:
        run_recipe(load_recipe("prob-r50-m-owodb", options), tmp_path / "run")
    training, testing = str(refused.value).splitlines()
    assert "M-OWODB/t1 needs 1 images of VOC 2012" in training and "VOCtrainval_11-May-2012.tar" in training
    assert "2 images of COCO 2017" in testing and "has 1 with their labels (not 000000000002)" in testing
    assert not (tmp_path / "run").exists()


def test_check_and_eval_count_the_published_images(shared, miniature):
    where = ["--split", "M-OWODB/test", "--id-lists", shared / "data/splits"]
    assert "needs 4,952 images of VOC 2007" in run(PROB, "check", miniature, *where, ok=False).stdout
    assert "4,167 images of COCO 2017" in refusal(
        "eval", "--data", miniature, *where, "--model", "prob-r50-m-owodb-t1"
    )


def test_splits_of_two_tasks_must_not_give_one_id_to_two_images(scenes, tmp_path):
    with pytest.raises(InputError, match="another image or other labels"):
        run_recipe(shrunk_demo(scenes, **{"train_dataloader.dataset.split": ["train", "test"]}), tmp_path)
