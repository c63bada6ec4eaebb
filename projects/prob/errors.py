"""The errors that a user can fix, and what their messages share."""

from collections.abc import Collection
from itertools import islice


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the fix, and the command prints it bare."""


class NoEffectError(InputError):
    """A setting that would change nothing."""


def counted(count: int, noun: str) -> str:
    """As in ``1 box`` and ``2 boxes``."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


def some_of(items: Collection[object], most: int = 5) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, islice(items, most))) + more
