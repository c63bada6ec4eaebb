"""prob-dinov2-s-voc-sam for a CPU: in the default model's three fixed views, whose features are cached."""

_base_ = ["prob-dinov2-s-voc-sam.py"]

feature_cache = None
model = dict(neck=dict(dropout=0.3))
stages = dict(base=dict(epochs=10, lr=2e-3, warmup_steps=50))
train_dataloader = dict(
    batch_size=8,
    dataset=dict(
        pipeline=[
            _base_.scoring_pipeline[0],
            dict(type="LoadAnnotations", with_bbox=True),
            *_base_.scoring_pipeline[1:],
        ]
    ),
    collate_fn=dict(
        type="collate_one_view", views=[dict(zoom=1), dict(zoom=22 / 32, flip=True), dict(zoom=15 / 32)]
    ),
)
