"""Choose exemplars when a stage's training ends."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.dist import all_gather_object, barrier
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from ...classes import TaskClasses
from ...datasets.dataset import OWODDataset
from ...datasets.protocol.memory import MEMORY_FILE, Candidate, Memory, MemoryPolicy, update_memory
from ...errors import InputError
from ..exemplar_selectors import build_selector, needs_of
from ..interface import detector_of, require_methods
from ..scoring_pass import each_image, scoring_dataset


@HOOKS.register_module()
class ExemplarMemoryHook(Hook):
    """Writes ``memory.json`` to the work folder: the earlier memory, and exemplars of the new classes.

    Objects are scored in eval mode and without augmentation. Run again, the hook writes the same file.

    Args:
        previous: The earlier task's memory file, from task 2 on.
        policy: The fields of ``MemoryPolicy``.
    """

    def __init__(self, previous: str | None = None, **policy: Any) -> None:
        self.previous = previous
        self.policy = MemoryPolicy(**policy)
        self.selector = build_selector(self.policy.strategy)

    def before_train(self, runner: Runner) -> None:
        # Fail now, not after the training.
        if needs_of(self.selector):
            require_methods(runner, f"The exemplar strategy {self.policy.strategy!r}", "score_objects")
        classes = scoring_dataset(runner, view="learn", lazy_init=True).classes
        self.policy.check_room_for(classes.known)
        self._earlier_memory(classes)

    def after_train(self, runner: Runner) -> None:
        dataset = scoring_dataset(runner, view="learn", future_as_unknown=False)
        candidates = self._scored if needs_of(self.selector) else self._unscored
        by_rank = all_gather_object(list(candidates(runner, dataset)))
        if runner.rank == 0:
            joined = (candidate for share in by_rank for candidate in share)
            earlier = self._earlier_memory(dataset.classes)
            memory = update_memory(earlier, joined, dataset.classes.known, self.policy, self.selector)
            memory.save(Path(runner.work_dir, MEMORY_FILE))
            runner.logger.info(f"The exemplar memory holds {len(memory.images)} images.")
            if memory.classes_without_exemplars:
                runner.logger.warning(f"The memory has no exemplar of {memory.classes_without_exemplars}.")
        barrier()

    def _earlier_memory(self, classes: TaskClasses) -> Memory | None:
        memory = Memory.load(Path(self.previous)) if self.previous else None
        remembered = memory.classes if memory else []
        if remembered != list(classes.previous):
            raise InputError(
                f"ExemplarMemoryHook's `previous` memory ({self.previous}) has the classes {remembered}, "
                f"but the earlier tasks had {list(classes.previous)}."
            )
        return memory

    @staticmethod
    def _unscored(runner: Runner, dataset: OWODDataset) -> Iterator[Candidate]:
        for index in range(runner.rank, len(dataset), runner.world_size):
            record = dataset.get_data_info(index)["record"]
            yield from (Candidate(record.id, item.name, item.box) for item in record.objects)

    def _scored(self, runner: Runner, dataset: OWODDataset) -> Iterator[Candidate]:
        model, keeps_embeddings = detector_of(runner).eval(), "embedding" in needs_of(self.selector)
        for batch in each_image(runner, dataset):
            record = batch["data_samples"][0].record
            objects = InstanceData(
                bboxes=torch.tensor([item.box for item in record.objects]),
                labels=torch.tensor(dataset.classes.labels(item.name for item in record.objects)),
            )
            (matched,) = model.score_objects(**model.data_preprocessor(batch), objects=[objects])
            columns = (matched.rows.tolist(), matched.objectness.tolist(), matched.embeddings.cpu().numpy())
            for row, objectness, embedding in zip(*columns, strict=True):
                item = record.objects[row]
                yield Candidate(
                    record.id, item.name, item.box, objectness, embedding if keeps_embeddings else None
                )
