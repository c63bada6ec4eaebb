"""The default model: all 20 classes of VOC 2007 at once, on a frozen DINOv2-S."""

_base_ = ["../_base_/dinov2-s-on-voc.py"]

# The dropout and the scale trade a little known mAP for unknown recall.
model = dict(
    neck=dict(dropout=0.3),
    test_cfg=dict(unknown_scale=1.5, known_threshold=0.35, unknown_threshold=0.39),
)
