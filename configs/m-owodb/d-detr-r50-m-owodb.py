"""Plain Deformable DETR, with no objectness and no unknown."""

_base_ = "prob-r50-m-owodb.py"

model = dict(
    bbox_head=dict(
        objectness=dict(gaussian="identity", temperature=0.0),  # every query's objectness is 1
        loss=dict(objectness_weight=0.0, unknown_weight=0.0, unmatched_as_unknown=False),
    ),
    test_cfg=dict(with_unknown=False),
)
exemplars = dict(strategy="random")
compare_with = "D-DETR"
