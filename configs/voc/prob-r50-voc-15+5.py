"""VOC 2007, fifteen classes and then five more."""

_base_ = "prob-r50-voc-10+10.py"

tasks = __import__("prob_owod").benchmark_tasks("VOC 15+5")
