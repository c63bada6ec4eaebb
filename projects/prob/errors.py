"""The error that a user can fix."""


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the fix, and the command prints it bare."""
