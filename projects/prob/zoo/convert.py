"""Convert a checkpoint of the authors' release (github.com/orrzohar/PROB)."""

import re
import zipfile
from argparse import Namespace
from itertools import accumulate
from pathlib import Path

import torch
from mmdet.registry import MODELS
from mmengine import Config, init_default_scope
from torch import Tensor

from ..classes import TaskClasses
from ..config_files import config_path
from ..datasets.protocol.benchmarks import BENCHMARKS
from ..engine.checkpoints import MODEL_FILE, load_from_path, save_model
from ..engine.plain_config import config_to_python, inference_config
from ..errors import InputError
from ..files import write_atomically
from ..models.class_rows import CLASS_NAMES_KEY, CLASSIFIER_KEYS
from ..models.deformable.detector import PROBDETR

_BENCHMARK_NAMES = {"MOWODB": "M-OWODB", "TOWOD": "M-OWODB", "SOWODB": "S-OWODB", "OWDETR": "S-OWODB"}
_RELEASE_LOGITS = 81  # at every task: future classes are masked, and unknown is last

# Applied in order, each to the result of the last.
_RENAMES = (
    (r"^backbone\.0\.body\.", "backbone."),
    (r"^input_proj\.3\.", "neck.extra_convs.0."),
    (r"^input_proj\.", "neck.convs."),
    (r"^(neck\.\w+\.\d)\.0\.", r"\1.conv."),
    (r"^(neck\.\w+\.\d)\.1\.", r"\1.gn."),
    (r"^transformer\.", ""),
    (r"^reference_points\.", "reference_points_fc."),
    (r"^query_embed\.", "query_embedding."),
    # In the release's decoder, norm2 follows self-attention and norm1 follows cross-attention.
    (r"^(decoder\..*)\.norm2\.", r"\1.norms.0."),
    (r"^(decoder\..*)\.norm1\.", r"\1.norms.1."),
    (r"\.norm(\d)\.", lambda match: f".norms.{int(match[1]) - 1}."),
    (r"^(decoder\..*\.self_attn)\.", r"\1.attn."),
    (r"\.linear1\.", ".ffn.layers.0.0."),
    (r"\.linear2\.", ".ffn.layers.1."),
    # The release stores each shared head six times.
    (r"^class_embed\.\d\.", "bbox_head.classifier."),
    (r"^bbox_embed\.\d\.layers\.(\d)\.", lambda match: f"bbox_head.regressor.{2 * int(match[1])}."),
    (r"^prob_obj_head\.\d\.objectness_bn\.running_mean", "bbox_head.objectness.mean"),
    (r"^prob_obj_head\.\d\.objectness_bn\.running_var", "bbox_head.objectness.covariance"),
)


def rename_key(key: str) -> str:
    """Our name for one of the release's tensors."""
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)  # type: ignore[call-overload]
    return key


def convert_checkpoint(
    source: Path, out: Path, benchmark_name: str | None = None, task: int | None = None
) -> TaskClasses:
    """Write ``out``: a ``.safetensors`` file, or else a folder that also has a config for mmdet's tools."""
    single_file = out.suffix == ".safetensors"
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already exists and is left as it is. Choose another --out.")
    checkpoint = load_from_path(source)
    if zipfile.is_zipfile(source):  # PyTorch writes a CRC for each tensor, but does not check it
        with zipfile.ZipFile(source) as parts:
            if parts.testzip():
                raise InputError(f"{source} is damaged: a tensor fails its CRC. Fetch it again.")
    if not isinstance(checkpoint.get("model"), dict):
        raise InputError(f"{source} is not from the authors' release: it has no `model` entry.")
    args = checkpoint.get("args") or Namespace()
    benchmark, task = _identify(source, args, benchmark_name, task)
    classes = TaskClasses.at_task(BENCHMARKS[benchmark], task)
    config = inference_config(Config.fromfile(config_path(f"prob-r50-{benchmark.lower()}-t{task}")).to_dict())
    init_default_scope("mmdet")
    with torch.random.fork_rng([]):  # a run that has to convert draws what one with a full cache draws
        detector = MODELS.build(Config(config).model)
    _load_release_weights(detector, checkpoint["model"], source)
    save_model(out if single_file else out / MODEL_FILE, detector.state_dict(), config)
    if not single_file:
        write_atomically(out / "config.py", config_to_python(config).encode())
    return classes


def _benchmark(name: str) -> str:
    """By our name or the release's, in any case, with or without the hyphen."""
    if found := _BENCHMARK_NAMES.get(name.upper().replace("-", "")):
        return found
    raise InputError(f"The release has no benchmark {name!r}; choose M-OWODB or S-OWODB.")


def _identify(source: Path, args: Namespace, name: str | None, task: int | None) -> tuple[str, int]:
    """The benchmark and task, from what the file says and what the user says, which must agree."""
    stored_name = getattr(args, "dataset", None)
    if not (name := name or stored_name):
        raise InputError(f"{source} does not say what it was trained on. Add --benchmark NAME --task N.")
    benchmark = _benchmark(name)
    if stored_name and _benchmark(stored_name) != benchmark:
        raise InputError(f"{source} was trained on {_benchmark(stored_name)}, not {benchmark}.")
    if hasattr(args, "PREV_INTRODUCED_CLS") and hasattr(args, "CUR_INTRODUCED_CLS"):
        known = args.PREV_INTRODUCED_CLS + args.CUR_INTRODUCED_CLS
        counts = list(accumulate(map(len, BENCHMARKS[benchmark])))
        if known not in counts:
            raise InputError(f"{source} knows {known} classes, but {benchmark}'s tasks know {counts}.")
        stored_task = counts.index(known) + 1
        if task not in (None, stored_task):
            raise InputError(f"{source} is from task {stored_task} of {benchmark}, not task {task}.")
        task = stored_task
    if task is None:
        raise InputError(f"{source} does not say which task it is from. Add --task N.")
    return benchmark, task


def _load_release_weights(detector: PROBDETR, release: dict[str, Tensor], source: Path) -> None:
    def misfit(cause: str) -> InputError:
        return InputError(f"{source} is not the paper's model: {cause}.")

    state: dict[str, Tensor] = {}
    for key, tensor in release.items():
        if not state.setdefault(rename_key(key), tensor).equal(tensor):
            raise misfit(f"its decoder layers do not share {key}")
    own = detector.state_dict()
    rows = detector.classes.by_label(range(len(detector.classes.known)), _RELEASE_LOGITS - 1)
    for key in CLASSIFIER_KEYS:
        if len(state.get(key, ())) != _RELEASE_LOGITS:
            raise misfit(f"it has no classifier of {_RELEASE_LOGITS} outputs")
        state[key] = state[key][rows]
    counter = "num_batches_tracked"  # counts steps, and nothing reads it
    state = {key: tensor for key, tensor in state.items() if not key.endswith(counter)}
    state.update({key: tensor for key, tensor in own.items() if key.endswith((counter, CLASS_NAMES_KEY))})
    if misfits := detector.misfits(state):
        raise misfit(f"{len(misfits)} tensors differ, such as {misfits[:3]}")
    detector.load_state_dict(state)
