"""All 20 classes of VOC 2007, with an objectness that learns overlap and SAM's pseudo-labels."""

_base_ = ["../_base_/dinov2-s-on-voc.py"]

model = dict(
    backbone=dict(with_pixels=True),
    neck=dict(type="DetailPyramid", num_outs=4, dropout=0.1),
    decoder=dict(num_layers=3, train_queries=300, layer_cfg=dict(cross_attn_cfg=dict(num_levels=4))),
    bbox_head=dict(
        type="OverlapHead",
        objectness=dict(gaussian="identity", embedding_dims=16, temperature=1.3),
        loss=dict(cls_weight=4.0, objectness_weight=2.0),
    ),
    # The thresholds have the best F1 after a training at a reduced size.
    test_cfg=dict(vote_iou=0.6, known_threshold=0.26, unknown_threshold=0.3),
)
pseudo_labels = dict(_delete_=True, source="file", path="voc2007-unknown.npz")  # from `prob pseudo-label`
stages = dict(base=dict(epochs=24, lr=3e-3, warmup_steps=100))

# No view comes twice, so there is nothing to cache.
feature_cache = False
train_dataloader = dict(
    batch_size=32,
    dataset=dict(
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="RandomCrop", crop_type="relative_range", crop_size=(0.65, 0.65)),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ]
    ),
    collate_fn=dict(
        _delete_=True,
        type="collate_mosaics",
        views=[
            *(dict(scale=side, across=1) for side in (448, 560, 672)),
            *(dict(scale=side, across=2) for side in (224, 280, 336, 392)),
            dict(scale=168, across=4),
        ],
    ),
)
test_dataloader = dict(
    dataset=dict(
        pipeline=[
            {**step, "scale": (672, 672)} if step["type"] == "Resize" else step
            for step in _base_.test_dataloader.dataset.pipeline
        ]
    )
)
