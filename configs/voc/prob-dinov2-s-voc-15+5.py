"""VOC 2007 on a frozen DINOv2-S: fifteen classes from scratch, and then five more."""

_base_ = ["prob-dinov2-s-voc-10+10.py"]

tasks = [_base_.tasks[0] + _base_.tasks[1][:5], _base_.tasks[1][5:]]
stages = dict(learn=dict(epochs=4, lr=5e-4))
