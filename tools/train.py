"""MMDetection's own tools/train.py, with the same options."""

from prob_owod.engine.tools import run_tool

if __name__ == "__main__":
    run_tool("train.py")
