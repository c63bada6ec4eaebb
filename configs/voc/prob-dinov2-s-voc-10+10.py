"""VOC 2007 on a frozen DINOv2-S: ten classes from scratch, and then ten more."""

_base_ = ["../_base_/dinov2-s-on-voc.py"]

tasks = __import__("prob_owod").benchmark_tasks("VOC 10+10")
stages = dict(
    learn=dict(epochs=3, lr=1e-3, warmup_steps=50, anneal=True),
    replay=dict(epochs=4, lr=5e-4, warmup_steps=20, anneal=True),
)
exemplars = dict(strategy="objectness", per_class=60, budget_per_class=50)

# A new class's row starts from nothing, and has few steps in which to grow.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(classifier=dict(lr_mult=8))))
