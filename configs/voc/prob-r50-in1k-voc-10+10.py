"""From supervised ImageNet weights. Their labels cover future classes, so this is not an open-world result."""

_base_ = "prob-r50-voc-10+10.py"

model = dict(
    backbone=dict(
        init_cfg=dict(checkpoint="hf://timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef")
    )
)
