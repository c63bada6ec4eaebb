"""VOC 2007 on a frozen DINOv2-S: fifteen classes from scratch, and then five more."""

_base_ = ["prob-dinov2-s-voc-10+10.py"]

tasks = __import__("prob_owod").benchmark_tasks("VOC 15+5")
stages = dict(learn=dict(epochs=4, lr=5e-4))
