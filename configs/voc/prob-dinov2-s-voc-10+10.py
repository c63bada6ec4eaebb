"""VOC 2007 on a frozen DINOv2-S: ten classes from scratch, and then ten more."""

_base_ = ["prob-dinov2-s-voc.py"]

tasks = [_base_.tasks[0][:10], _base_.tasks[0][10:]]
stages = dict(
    base=dict(epochs=3),
    learn=dict(epochs=2, lr=1e-3, warmup_steps=50, anneal=True),
    replay=dict(epochs=2, lr=3e-4, warmup_steps=20, anneal=True),
)
exemplars = dict(strategy="objectness", per_class=60, budget_per_class=50)
