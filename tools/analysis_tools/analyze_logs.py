"""MMDetection's own tools/analysis_tools/analyze_logs.py, with the same options."""

from prob_owod.engine.tools import run_analysis_tool

if __name__ == "__main__":
    run_analysis_tool("analyze_logs.py")
