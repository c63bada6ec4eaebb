"""MMDetection's own tools/test.py, with the same options."""

from prob_owod.engine.tools import run_tool

if __name__ == "__main__":
    run_tool("test.py")
