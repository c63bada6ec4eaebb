"""VOC 2007, nineteen classes and then one more."""

_base_ = "prob-r50-voc-10+10.py"

tasks = __import__("prob_owod").benchmark_tasks("VOC 19+1")
