"""The paper's architecture, made small, from scratch on generated scenes. `prob demo` writes the scenes."""

_base_ = ["../_base_/prob-r50.py", "../_base_/detr-pipelines.py", "../_base_/runtime.py"]

data_root = "prob-demo/scenes-seed-0"
tasks = [["disc", "triangle", "cross", "square"], ["star", "diamond"]]
stages = dict(
    base=dict(epochs=14, lr=2e-3, lr_drop=11, warmup_steps=50),
    learn=dict(epochs=3, lr=5e-4, warmup_steps=50),
    replay=dict(epochs=20, lr=5e-4, lr_drop=15, warmup_steps=20),
)
exemplars = dict(strategy="objectness", per_class=50, budget_per_class=40)

_attention = dict(embed_dims=64, num_heads=4, dropout=0.0)
_deformable = dict(_attention, num_levels=2)
_ffn = dict(embed_dims=64, feedforward_channels=128, ffn_drop=0.0)
model = dict(
    num_queries=36,
    num_feature_levels=2,
    backbone=dict(
        _delete_=True,
        type="ResNet",
        depth=18,
        stem_channels=16,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        norm_eval=False,
    ),
    neck=dict(in_channels=[32, 64], out_channels=64, num_outs=2, norm_cfg=dict(num_groups=8)),
    positional_encoding=dict(num_feats=32, temperature=20),
    encoder=dict(num_layers=1, layer_cfg=dict(self_attn_cfg=_deformable, ffn_cfg=_ffn)),
    decoder=dict(
        num_layers=2, layer_cfg=dict(self_attn_cfg=_attention, cross_attn_cfg=_deformable, ffn_cfg=_ffn)
    ),
    bbox_head=dict(embed_dims=64, loss=dict(objectness_weight=2e-3)),
)
del _attention, _deformable, _ffn

optim_wrapper = dict(
    optimizer=dict(fused=True),
    paramwise_cfg=dict(custom_keys=dict(sampling_offsets=dict(lr_mult=1.0))),
    accumulative_counts=1,  # a step for each batch, whatever its size
)
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    dataset=dict(
        split="train",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_dataloader = dict(
    batch_size=16,
    num_workers=0,
    dataset=dict(
        split="test",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale=(96, 96), keep_ratio=True),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="PackDetInputs"),
        ],
    ),
)
