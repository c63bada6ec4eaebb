"""MMDetection's own tools/test.py, made to run without mmcv's compiled ops."""

import runpy
from importlib.resources import files

import prob_owod  # noqa: F401

if __name__ == "__main__":
    runpy.run_path(str(files("mmdet") / ".mim" / "tools" / "test.py"), run_name="__main__")
