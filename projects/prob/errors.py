"""The errors that a user can fix, and what their messages share."""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the fix, and the command prints it bare."""


class MissingFileError(InputError, FileNotFoundError):
    """For callers of other libraries' functions that we serve, who expect the built-in error."""


class NoEffectError(InputError):
    """A setting that would change nothing."""


def registered(choices: Mapping[str, Any], name: Any, what: str) -> Any:
    """The entry ``name`` of a registry's ``module_dict``. ``what`` starts the message if there is none."""
    if name not in list(choices):
        raise InputError(
            f"{what} is {name!r}; choose one of {list(choices)}. For one of your own, add its module to "
            "`custom_imports` or give it to --import."
        )
    return choices[name]


def counted(count: int, noun: str) -> str:
    """As in ``1 box`` and ``2 boxes``."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


def some_of(items: Collection[object], most: int = 5) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, islice(items, most))) + more
