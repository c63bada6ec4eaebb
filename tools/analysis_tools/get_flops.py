"""MMDetection's own tools/analysis_tools/get_flops.py, with the same options."""

from prob_owod.engine.tools import run_analysis_tool

if __name__ == "__main__":
    run_analysis_tool("get_flops.py")
