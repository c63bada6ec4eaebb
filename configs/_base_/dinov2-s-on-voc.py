"""What the DINOv2 recipes on VOC 2007 share."""

_base_ = ["prob-dinov2-s.py", "square-pipelines.py", "runtime.py"]

data_root = "data/VOCdevkit"
train_dataloader = dict(dataset=dict(split="trainval"))
test_dataloader = dict(dataset=dict(split="test"))

tasks = __import__("prob_owod").benchmark_tasks("VOC")
stages = dict(base=dict(epochs=4, lr=2e-3, warmup_steps=50, anneal=True))

test_evaluator = [dict(type="OWODMetric", ap="11-point")]
