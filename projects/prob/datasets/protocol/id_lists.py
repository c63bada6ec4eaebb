"""The published lists of image ids that define M-OWODB and S-OWODB."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...downloads import cache_folder, download, mirrored
from ...errors import InputError
from ...files import read_lines

_RELEASE = (
    "https://raw.githubusercontent.com/orrzohar/PROB/b1d7fe68f5d55ffe8bc996ab15d7a260fee1e30a"
    "/data/OWOD/ImageSets"
)


class PublishedList(NamedTuple):
    """One of the id lists in the authors' release."""

    file: str  # below the release's ImageSets
    lines: int
    sha256: str


PUBLISHED_LISTS = {
    "M-OWODB/t1": PublishedList(
        "TOWOD/owod_t1_train.txt", 16_551, "b5367ab7bfddce39bd41e2d40825f63b1ab9f6f1df9adcd5ec44e83279644aaf"
    ),
    "M-OWODB/t2": PublishedList(
        "TOWOD/owod_t2_train.txt", 45_520, "c40cd1db372c4cd2a2dfdf98bcbb33f86043252efd968e0c5a33814dfbe4e8bf"
    ),
    "M-OWODB/t3": PublishedList(
        "TOWOD/owod_t3_train.txt", 39_402, "5215286d1bed2ba9ffc32c9c5b9a10ee7c5235c653721100c796faaf9bdeee0e"
    ),
    "M-OWODB/t4": PublishedList(
        "TOWOD/owod_t4_train.txt", 40_260, "d289afa45376daebeffb9b730c7e9765a2f1c7f297a99b66c048f889a81b633d"
    ),
    "M-OWODB/test": PublishedList(
        "TOWOD/owod_all_task_test.txt",
        10_246,
        "d6c200f7466b95a2753a217275e1e7ca0a104a766ac61a29a7e993600f29bbef",
    ),
    "S-OWODB/t1": PublishedList(
        "OWDETR/owdetr_t1_train.txt",
        89_490,
        "1559d6707237591e9511b3fe10d879de9995216548fb875e6e66a30919369aa8",
    ),
    "S-OWODB/t2": PublishedList(
        "OWDETR/owdetr_t2_train.txt",
        55_870,
        "a9c7be56dded53ad197f68fb2e007d5935493988c3dc0dfe776c96f2959fa983",
    ),
    "S-OWODB/t3": PublishedList(
        "OWDETR/owdetr_t3_train.txt",
        39_402,
        "be86197b40d63732864e34b5ae613af8711356ffe3f705b5fba7496424f24168",
    ),
    "S-OWODB/t4": PublishedList(
        "OWDETR/owdetr_t4_train.txt",
        38_903,
        "e7d80e08b8f4499034f11795a6f35f200fd90fb206d74236b37d4d6e20fe6d34",
    ),
    "S-OWODB/test": PublishedList(
        "OWDETR/owdetr_test.txt", 4_952, "f58a4a97a8c4c84af337e6ab8dfb4ec97b5d96c6269a601d4f3d4dc3bddef49d"
    ),
}


@dataclass(frozen=True)
class IdLists:
    """Where the lists come from.

    Args:
        folder: One that holds them, itself or in the release's subfolders. By default they are downloaded.
        published: Whether the folder's lists have to be the published ones.
    """

    folder: str | Path | None = None
    published: bool = True

    def read(self, split: str) -> list[str]:
        """The ids of a benchmark's split, with any repeats."""
        wanted = PUBLISHED_LISTS[split]
        path = self._in_folder(wanted) if self.folder else _downloaded(wanted)
        ids = read_lines(path)
        # By the ids and not the bytes, since git and editors change line ends.
        digests = (hashlib.sha256(("\n".join(ids) + end).encode()).hexdigest() for end in ("", "\n"))
        if self.published and wanted.sha256 not in digests:
            raise InputError(
                f"{path} is not the published list of {split}: it has {len(ids):,} ids, and that has "
                f"{wanted.lines:,}{', but other ones' * (len(ids) == wanted.lines)}. Fetch "
                f"{_RELEASE}/{wanted.file}, or set id_lists.published=False in a recipe to use your own."
            )
        return ids

    def _in_folder(self, wanted: PublishedList) -> Path:
        folder = Path(str(self.folder)).expanduser()
        for path in (folder / wanted.file, folder / Path(wanted.file).name):
            if path.is_file():
                return path
        raise InputError(f"{folder} has no {wanted.file}. Fetch it from {_RELEASE}/{wanted.file}.")


DOWNLOADED = IdLists()


def _downloaded(wanted: PublishedList) -> Path:
    url, name = f"{_RELEASE}/{wanted.file}", Path(wanted.file).name
    by_hand = "Fetch the benchmark's lists on another machine, and name their folder with --id-lists."
    return download(mirrored(url, name), cache_folder("id-lists") / name, by_hand, wanted.sha256)
