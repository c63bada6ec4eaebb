"""What MMDetection 3.3 needs to run on ``mmcv-lite``, which has no compiled ops. Cheap to import."""

import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from ..errors import InputError


class _MissingOps(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> NoReturn:
            raise RuntimeError(
                f"mmcv's compiled op `{name}` is not part of mmcv-lite. PROB needs none of them; "
                "for other models, replace mmcv-lite with the full mmcv."
            )

        return missing


class _MissingOpsFinder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "mmcv._ext" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MissingOps(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def allow_missing_mmcv_ops() -> None:
    """Let ``mmdet.models`` import without compiled ops. Asked last, so real ones always win."""
    sys.meta_path.append(_MissingOpsFinder())


def restore_find_loader() -> None:
    """MMEngine looks for mmcv's ops with ``pkgutil.find_loader``, which Python 3.14 removed."""
    from mmengine.utils.dl_utils import misc

    misc.pkgutil = SimpleNamespace(find_loader=find_spec)


def check_opencv() -> None:
    """Name the fix if OpenCV lacks the libraries of a desktop."""
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"OpenCV cannot load ({error}). On a server without a display, run "
            "`apt-get install libgl1 libglib2.0-0`."
        ) from None
