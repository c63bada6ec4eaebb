"""MMDetection's own tools/test.py, made to run without mmcv's compiled ops."""

import runpy
from importlib.resources import files

from prob_owod.process import keep_freed_memory

if __name__ == "__main__":
    keep_freed_memory()
    runpy.run_path(str(files("mmdet") / ".mim" / "tools" / "test.py"), run_name="__main__")
