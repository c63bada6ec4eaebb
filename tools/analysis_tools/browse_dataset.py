"""MMDetection's own tools/analysis_tools/browse_dataset.py, with the same options."""

from prob_owod.engine.tools import run_analysis_tool

if __name__ == "__main__":
    run_analysis_tool("browse_dataset.py")
