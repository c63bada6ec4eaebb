"""From supervised ImageNet weights, whose labels cover future classes: not for open-world results."""

_base_ = "prob-r50-voc-10+10.py"

model = dict(
    backbone=dict(
        init_cfg=dict(checkpoint="hf://timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef")
    )
)
