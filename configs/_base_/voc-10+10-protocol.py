"""VOC 2007, ten classes and then ten more, on the authors' approximate schedule."""

_base_ = ["detr-pipelines.py", "runtime.py"]

data_root = "data/VOCdevkit"
train_dataloader = dict(dataset=dict(split="trainval"))
test_dataloader = dict(dataset=dict(split="test"))

tasks = __import__("prob_owod").benchmark_tasks("VOC 10+10")
stages = dict(
    base=dict(epochs=61, lr=2e-4, backbone_lr=2e-5, lr_drop=35),
    learn=dict(epochs=20, lr=2e-5, backbone_lr=2e-5),
    replay=dict(epochs=70, lr=2e-4, backbone_lr=2e-5, lr_drop=40),
)
exemplars = dict(strategy="objectness", per_class=60, budget_per_class=50)

test_evaluator = [
    dict(type="OWODMetric", ap="11-point"),
    dict(type="OWODMetric", protocol="paper", prefix="paper"),
]
