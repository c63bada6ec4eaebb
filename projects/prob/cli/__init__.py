"""The ``prob`` command. A subcommand imports what it needs when it runs, so that help is quick."""

import io
import sys
import warnings

import typer

from ..errors import InputError
from ..process import lift_pillows_limit
from . import check, demo, detect, evaluate, export, options, pseudo_label, run, teach, train, zoo

app = typer.Typer(
    help="PROB: detect known objects, flag unknown ones, and learn them later.",
    callback=lift_pillows_limit,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("detect")(detect.detect)
app.command("train")(train.train)
app.command("teach")(teach.teach)
app.command("demo")(demo.demo)
app.command("run")(run.run)
app.command("pseudo-label")(pseudo_label.pseudo_label)
app.command("eval")(evaluate.evaluate)
app.command("check")(check.check)
app.command("export")(export.export)
app.add_typer(zoo.app, name="zoo")


def main() -> None:
    """Run the command line, and print a user's mistake without a traceback."""
    # What MMDetection's age draws from current PyTorch is nothing that a user of the command can act on.
    warnings.filterwarnings("ignore", module=r"mm(det|engine|cv)\.|torch\.(functional|jit)")
    warnings.filterwarnings("ignore", ".*invalid escape sequence")
    warnings.filterwarnings("ignore", "Grad strides do not match")  # only in dimensions of size 1
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no fault
    try:
        app(args=options.repeat_cfg_options(sys.argv[1:]), prog_name="prob")
    except (InputError, OSError, FloatingPointError) as error:
        # A data-loader worker hands its error on with the traceback in front of the message.
        sys.exit(f"error: {str(error).rpartition('InputError: ')[2].strip()}")
