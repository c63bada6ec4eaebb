"""VOC 2007 on a frozen DINOv2-S: nineteen classes from scratch, and then one more."""

_base_ = ["prob-dinov2-s-voc-10+10.py"]

tasks = __import__("prob_owod").benchmark_tasks("VOC 19+1")
stages = dict(learn=dict(epochs=6, lr=3e-4, warmup_steps=20))
