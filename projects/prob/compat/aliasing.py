"""A second name for the package. Run twice, a module would register its classes twice, which is an error."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class _AliasFinder(MetaPathFinder, Loader):
    def __init__(self, alias: str, package: str) -> None:
        self.alias, self.package = alias, package

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith(f"{self.alias}.") else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self.package + module.__name__.removeprefix(self.alias))


def alias_package(alias: str, package: str) -> None:
    """From now on, ``import alias.x`` gives the module ``package.x``."""
    sys.meta_path.insert(0, _AliasFinder(alias, package))
    sys.modules[alias] = sys.modules[package]
