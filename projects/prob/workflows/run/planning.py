"""From a recipe, which describes a whole protocol, to an ordinary MMEngine config for each stage."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, fields
from inspect import signature
from pathlib import Path
from typing import Any

from ...classes import TaskClasses
from ...datasets.dataset import unwrapped
from ...datasets.protocol.id_lists import IdLists
from ...datasets.protocol.memory import MEMORY_FILE, MemoryPolicy
from ...engine.checkpoints import MODEL_FILE
from ...engine.exemplar_selectors import build_selector
from ...engine.hooks.pseudo_labels import DEFAULT_SOURCE, PseudoLabelHook
from ...engine.settings import RECIPE_KEYS, check_keys, check_unread_keys
from ...errors import InputError
from ...pseudo_labels.sources import source_type
from .validation import Validation, set_validation

_PIXEL_KEYS = ("scale", "scales", "crop_size")


@dataclass(frozen=True)
class Schedule:
    """One entry of a recipe's ``stages``."""

    epochs: int
    lr: float
    backbone_lr: float | None = None  # by default the same as lr
    lr_drop: int | None = None  # the rate falls tenfold after every so many epochs
    warmup_steps: int = 0
    anneal: bool = False  # the rate falls in a straight line, to nearly 0 at the last step


@dataclass(frozen=True)
class Stage:
    """One training of a run, with its whole config."""

    task: int
    kind: str  # base, learn or replay
    classes: TaskClasses
    config: dict
    memory_policy: MemoryPolicy | None  # in a stage that chooses exemplars
    validates: bool  # by the recipe's `validation`

    @property
    def name(self) -> str:
        """Such as ``t2-learn``."""
        return self.folder.name

    @property
    def folder(self) -> Path:
        """Its ``work_dir``."""
        return Path(self.config["work_dir"])

    def dataset(self, loader: str) -> dict:
        """The config of the dataset in ``train_dataloader`` or another ``loader``."""
        return unwrapped(self.config[loader]["dataset"])

    @property
    def config_file(self) -> Path:
        """Outside the stage's folder, where every Runner overwrites it with its own options."""
        return self.folder.parent / "configs" / f"{self.name}.py"


def plan_stages(recipe: dict, work_dir: Path) -> list[Stage]:
    """The stages in order. A stage's config names no class of a later task."""
    TaskClasses.at_task(recipe["tasks"])
    for key in ("image_scale", "total_batch_size", "feature_cache_gb"):
        if not _above_zero(recipe.get(key, 1)):
            raise InputError(f"`{key}` is {recipe[key]!r}; it must be a number above 0.")
    check_keys("id_lists", recipe.get("id_lists", {}), [field.name for field in fields(IdLists)])
    check_keys("validation", recipe.get("validation") or {}, [field.name for field in fields(Validation)])
    validation = Validation(**recipe["validation"]) if recipe.get("validation") else None
    _check_pseudo_labels(recipe.get("pseudo_labels") or {})
    check_unread_keys(recipe)
    stages = []
    weights, memory, previous_model = recipe.get("load_from"), None, None
    for task, kind, schedule in _schedules(recipe):
        name = f"t{task}-{kind}"
        tasks = [list(names) for names in recipe["tasks"][:task]]
        classes = TaskClasses.at_task(tasks)
        config = deepcopy({key: value for key, value in recipe.items() if key not in RECIPE_KEYS})
        config.update(work_dir=str(work_dir.absolute() / name), load_from=weights, experiment_name=name)
        config["model"]["bbox_head"]["classes"] = list(classes.known)
        if task > 1:
            config["model"]["backbone"].pop("init_cfg", None)  # the last stage's weights replace these
        _set_schedule(config, schedule)
        whole = unwrapped(config["train_dataloader"]["dataset"]).get("view") == "whole"
        train_view = (
            {"view": "replay", "memory": memory}
            if kind == "replay"
            else {"view": "whole" if whole else "learn"}
        )
        _set_data(config, recipe, tasks, train_view)
        set_validation(config, validation, task)
        previous_model = weights if kind == "learn" else previous_model

        hooks = [{"type": "TaskStageHook", "initial_weights": weights}]
        batch = config["train_dataloader"].get("batch_size", 1)
        if "total_batch_size" in recipe and "accumulative_counts" not in config["optim_wrapper"]:
            batch = recipe["total_batch_size"]
            hooks.append({"type": "TotalBatchHook", "size": batch})
        config["auto_scale_lr"] = {
            "enable": False,
            "base_batch_size": batch,
            **(config.get("auto_scale_lr") or {}),
        }
        hooks += _labelling_hooks(recipe, teacher=previous_model if kind == "learn" else None)
        if previous_model and (
            config["model"].get("extra_losses")
            or (config["model"].get("train_cfg") or {}).get("query_labeller")
        ):
            hooks.append({"type": "PreviousModelHook", "previous": previous_model})
        policy = None if kind == "replay" else _memory_policy(recipe, task, classes)
        if policy:
            hooks.append({"type": "ExemplarMemoryHook", "previous": memory, **vars(policy)})
            memory = str(Path(config["work_dir"], MEMORY_FILE))
        config["custom_hooks"] = [*hooks, *config.get("custom_hooks", [])]
        weights = str(Path(config["work_dir"], MODEL_FILE))
        stages.append(Stage(task, kind, classes, config, policy, bool(validation)))
    return stages


def _schedules(recipe: dict) -> Iterator[tuple[int, str, Schedule]]:
    stages, last = recipe["stages"], len(recipe["tasks"])
    check_keys("stages", stages, ["base", "learn", "replay"])
    replays = stages.get("replay") is not None
    if replays and last > 1 and not recipe.get("exemplars"):
        raise InputError("The recipe has a replay stage but no `exemplars`. Set both, or stages.replay=None.")
    for task in range(1, last + 1):
        for kind in ["base"] if task == 1 else ["learn", "replay"] if replays else ["learn"]:
            where, settings = f"stages.{kind}", stages.get(kind) or {}
            check_keys(where, settings, [field.name for field in fields(Schedule)])
            settings = _for_task(where, settings, task, range(1, 2) if task == 1 else range(2, last + 1))
            if not (_above_zero(settings.get("epochs"), int) and _above_zero(settings.get("lr"))):
                raise InputError(
                    f"`{where}` needs whole `epochs` and an `lr`, both above 0; it has {settings}."
                )
            yield task, kind, Schedule(**settings)


def _check_pseudo_labels(settings: dict) -> None:
    source = settings.get("source", DEFAULT_SOURCE)
    takers = (PseudoLabelHook, *([source_type(source)] if source else []))
    check_keys("pseudo_labels", settings, (name for taker in takers for name in signature(taker).parameters))


def _labelling_hooks(recipe: dict, teacher: str | None) -> Iterator[dict]:
    """The cache comes first, since labelling fills it."""
    if (cache := recipe.get("feature_cache")) is not False:
        folder = str(Path(cache).expanduser().absolute()) if isinstance(cache, str) else None
        limit = {"limit_gb": recipe["feature_cache_gb"]} if "feature_cache_gb" in recipe else {}
        yield {"type": "FeatureCacheHook", "folder": folder, **limit}
    if (labelling := recipe.get("pseudo_labels")) is not None:
        yield {"type": "PseudoLabelHook", "previous": teacher, **labelling}


def _memory_policy(recipe: dict, task: int, classes: TaskClasses) -> MemoryPolicy | None:
    if not recipe.get("exemplars"):
        return None
    check_keys("exemplars", recipe["exemplars"], ["strategy", "per_class", "budget", "budget_per_class"])
    settings = _for_task("exemplars", recipe["exemplars"], task, range(1, len(recipe["tasks"]) + 1))
    per_class = settings.pop("budget_per_class", None)
    if settings.get("budget") is None:
        if per_class is None:
            raise InputError("`exemplars` needs a `budget` or a `budget_per_class`, in images.")
        settings["budget"] = per_class * len(classes.known)
    policy = MemoryPolicy(**settings, seed=recipe.get("randomness", {}).get("seed") or 0)
    policy.check_room_for(classes.known)
    build_selector(policy.strategy)
    return policy


def _above_zero(value: object, kind: Any = int | float) -> bool:
    return isinstance(value, kind) and value > 0


def _for_task(where: str, settings: dict, task: int, tasks: range) -> dict:
    """A setting is one value for all of ``tasks``, or a list with one for each."""
    chosen = dict(settings)
    for key, value in settings.items():
        if isinstance(value, list | tuple):
            if len(value) != len(tasks):
                raise InputError(f"`{where}.{key}` has {len(value)} values for the tasks {list(tasks)}.")
            chosen[key] = value[tasks.index(task)]
    return chosen


def _set_schedule(config: dict, schedule: Schedule) -> None:
    """Fill in MMEngine's keys. One that the recipe sets itself holds for every stage."""
    config.setdefault("train_cfg", {"by_epoch": True}).setdefault("max_epochs", schedule.epochs)
    wrapper = config["optim_wrapper"]
    lr = wrapper["optimizer"].setdefault("lr", schedule.lr)
    if schedule.backbone_lr is not None:
        multipliers = wrapper.setdefault("paramwise_cfg", {}).setdefault("custom_keys", {})
        multipliers.setdefault("backbone", {"lr_mult": schedule.backbone_lr / lr})
    schedulers: list[dict] = []
    if schedule.warmup_steps:
        schedulers.append(
            {"type": "LinearLR", "start_factor": 0.01, "by_epoch": False, "end": schedule.warmup_steps}
        )
    if schedule.lr_drop:
        schedulers.append({"type": "StepLR", "step_size": schedule.lr_drop, "gamma": 0.1})
    if schedule.anneal:  # with no `end`, MMEngine takes the last epoch, whatever sets that
        line = {"start_factor": 1.0, "end_factor": 0.01}
        schedulers.append({"type": "LinearLR", **line, "convert_to_iter_based": True})
    config.setdefault("param_scheduler", schedulers or None)


def _set_data(config: dict, recipe: dict, tasks: list[list[str]], train_view: dict) -> None:
    views = {
        "train_dataloader": train_view,
        "val_dataloader": {"view": "test"},
        "test_dataloader": {"view": "test"},
    }
    if "scoring_pipeline" in config:
        config["scoring_pipeline"] = _scaled(config["scoring_pipeline"], recipe.get("image_scale", 1))
    for key, view in views.items():
        if loader := config.get(key):
            loader.update(_scaled(loader, recipe.get("image_scale", 1)))
            dataset = unwrapped(loader["dataset"])
            data_root = Path(dataset.get("data_root", recipe["data_root"])).expanduser().absolute()
            dataset.update(view, tasks=tasks, data_root=str(data_root))
            if lists := recipe.get("id_lists"):
                folder = lists.get("folder") and str(Path(lists["folder"]).expanduser().absolute())
                dataset["id_lists"] = {**lists, "folder": folder}
            if isinstance(splits := dataset.get("split"), list | tuple):
                _for_task(f"{key}.dataset", {"split": splits}, 1, range(1, len(recipe["tasks"]) + 1))
                dataset["split"] = splits[: len(tasks)]


def _scaled(value: Any, factor: float, in_pixels: bool = False) -> Any:
    """A config with every size in pixels multiplied by ``factor``."""
    if isinstance(value, dict):
        return {key: _scaled(item, factor, key in _PIXEL_KEYS) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_scaled(item, factor, in_pixels) for item in value)
    return max(round(value * factor), 1) if in_pixels and isinstance(value, int) else value
