"""Deformable DETR that is given the later classes' boxes as unknown: not an open-world result."""

_base_ = "d-detr-r50-m-owodb.py"

train_dataloader = dict(dataset=dict(future_as_unknown=True))
model = dict(bbox_head=dict(loss=dict(unknown_weight=1.0)), test_cfg=dict(with_unknown=True))
compare_with = "Upper bound"
