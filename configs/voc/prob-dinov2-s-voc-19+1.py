"""VOC 2007 on a frozen DINOv2-S: nineteen classes from scratch, and then one more."""

_base_ = ["prob-dinov2-s-voc-10+10.py"]

tasks = [_base_.tasks[0] + _base_.tasks[1][:9], _base_.tasks[1][9:]]
stages = dict(learn=dict(epochs=6, lr=3e-4, warmup_steps=20))
