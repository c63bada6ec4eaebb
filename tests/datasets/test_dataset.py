import pytest
from mmengine import init_default_scope
from PIL import Image
from support import voc_xml, write_voc

from prob_owod.datasets.dataset import OWODDataset
from prob_owod.datasets.protocol.memory import Memory, MemoryPolicy
from prob_owod.errors import InputError

TASKS = [["tv"], ["dog", "cat"], ["bird"]]
BOX = (11, 21, 40, 60)
PIPELINE = [{"type": name} for name in ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")]


@pytest.fixture
def data(tmp_path):
    init_default_scope("mmdet")
    images = {
        "old": [("tv", BOX)],
        "mixed": [("bird", BOX), ("cat", BOX, True), ("tv", BOX), ("dog", BOX), ("unknown", BOX)],
        "future": [("bird", BOX)],
        "empty": [],
    }
    return write_voc(tmp_path, {key: voc_xml(objects) for key, objects in images.items()}, [*images, "old"])


def view(data, name, **options):
    return OWODDataset(TASKS, str(data), task=2, view=name, pipeline=PIPELINE, **options)


def labels(dataset):
    samples = (dataset[index]["data_samples"] for index in range(len(dataset)))
    return [(sample.img_id, sample.gt_instances.labels.tolist()) for sample in samples]


def memory_file(folder, ids, classes=("tv", "dog", "cat")):
    Memory(list(classes), {key: [] for key in ids}, MemoryPolicy(5)).save(folder / "memory.json")
    return str(folder / "memory.json")


def test_learn_labels_only_the_current_classes(data):
    assert labels(view(data, "learn")) == [("mixed", [2, 1])]


def test_replay_labels_all_known_classes_in_the_memorys_images(data):
    assert labels(view(data, "replay", memory=memory_file(data, ["mixed"]))) == [("mixed", [2, 0, 1])]


def test_test_has_each_image_once_and_the_rest_as_unknown(data):
    assert labels(view(data, "test")) == [
        ("old", [0]),
        ("mixed", [3, 2, 0, 1, 3]),
        ("future", [3]),
        ("empty", []),
    ]


def test_a_memory_of_other_data_is_refused(data):
    with pytest.raises(InputError, match="lacks 1 of the memory's images"):
        view(data, "replay", memory=memory_file(data, ["mixed", "gone"]))
    with pytest.raises(InputError, match="memory is for the classes"):
        view(data, "replay", memory=memory_file(data, ["mixed"], ["tv"]))


def test_class_names_need_no_data():
    assert view("nowhere", "test", lazy_init=True).metainfo["classes"] == ("tv", "dog", "cat", "unknown")


def test_a_bad_image_is_named(data):
    path = data / "JPEGImages/mixed.jpg"
    Image.new("RGB", (80, 100)).save(path)
    with pytest.raises(InputError, match=r"mixed\.jpg is 80 x 100"):
        view(data, "learn")[0]
    path.write_text("not a picture")
    with pytest.raises(InputError, match=r"mixed\.jpg is not a readable image"):
        view(data, "learn")[0]
    path.unlink()
    with pytest.raises(InputError, match=r"missing, such as .*mixed\.jpg"):
        view(data, "learn")


@pytest.mark.parametrize("tasks", [[], ["tv"], [["tv"], []], [["tv"], ["tv"]], [["unknown"]], [[1]]])
def test_a_bad_schedule_is_refused(tasks):
    with pytest.raises(InputError):
        OWODDataset(tasks, lazy_init=True)
