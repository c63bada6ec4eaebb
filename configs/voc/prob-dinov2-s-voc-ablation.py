"""10+10 on a fifth of trainval, tested on another part of it. docs/results.md makes the two lists."""

_base_ = ["prob-dinov2-s-voc-10+10.py"]

train_dataloader = dict(num_workers=0, dataset=dict(split="ablation_train"))
test_dataloader = dict(num_workers=0, dataset=dict(split="ablation_test", pipeline=_base_.scoring_pipeline))
stages = dict(learn=dict(epochs=2), replay=dict(epochs=6))
exemplars = dict(per_class=10, budget_per_class=10)
