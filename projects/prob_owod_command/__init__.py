"""Starts the ``prob`` command.

Importing ``prob_owod`` imports MMDetection, which takes seconds. A process that has imported this module
first leaves that to the subcommands that need it.
"""


def main() -> None:
    from prob_owod import cli

    cli.main()
