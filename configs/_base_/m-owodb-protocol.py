"""M-OWODB, tasks 1 to 4, on the paper's schedule."""

_base_ = ["detr-pipelines.py", "runtime.py"]

data_root = "data"
tasks = __import__("prob_owod").benchmark_tasks("M-OWODB")
train_dataloader = dict(dataset=dict(split=["M-OWODB/t1", "M-OWODB/t2", "M-OWODB/t3", "M-OWODB/t4"]))
test_dataloader = dict(dataset=dict(split="M-OWODB/test"))
test_evaluator = [dict(type="OWODMetric"), dict(type="OWODMetric", protocol="paper", prefix="paper")]

stages = dict(
    base=dict(epochs=41, lr=2e-4, backbone_lr=2e-5, lr_drop=35),
    learn=dict(epochs=10, lr=2e-5, backbone_lr=2e-5),
    replay=dict(epochs=[60, 60, 70], lr=2e-4, backbone_lr=2e-5, lr_drop=[40, 35, 50]),
)
exemplars = dict(strategy="objectness", per_class=[50, 50, 50, 40], budget=[850, 1743, 2361, 2749])
