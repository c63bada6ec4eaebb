"""MMDetection's own scripts, made to run without mmcv's compiled ops, and on several ranks without a GPU."""

import runpy
from argparse import ArgumentParser
from importlib.resources import files

import torch

from ..process import keep_freed_memory, lift_pillows_limit
from .ranks import join_ranks


def run_tool(script: str) -> None:
    keep_freed_memory()
    lift_pillows_limit()
    if not torch.cuda.is_available():
        parser = ArgumentParser(add_help=False)
        parser.add_argument("--launcher", default="none")
        join_ranks(parser.parse_known_args()[0].launcher)
    runpy.run_path(str(files("mmdet") / ".mim" / "tools" / script), run_name="__main__")
