"""MMDetection's own tools/analysis_tools/eval_metric.py, with the same options."""

from prob_owod.engine.tools import run_analysis_tool

if __name__ == "__main__":
    run_analysis_tool("eval_metric.py")
