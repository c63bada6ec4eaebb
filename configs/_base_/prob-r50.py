"""The paper's model and optimizer."""

_base_ = "prob-detr.py"

model = dict(
    type="PROBDETR",
    num_queries=100,
    num_feature_levels=4,
    backbone=dict(
        type="ResNet",
        depth=50,
        out_indices=(1, 2, 3),
        frozen_stages=1,
        norm_cfg=dict(type="BN", requires_grad=False),
        norm_eval=True,
        init_cfg=dict(
            type="Pretrained",
            checkpoint="https://dl.fbaipublicfiles.com/dino/dino_resnet50_pretrain/dino_resnet50_pretrain.pth",
        ),
    ),
    neck=dict(
        type="ChannelMapper",
        in_channels=[512, 1024, 2048],
        out_channels=256,
        num_outs=4,
        kernel_size=1,
        bias=True,
        norm_cfg=dict(type="GN", num_groups=32),
        act_cfg=None,
    ),
    positional_encoding=dict(num_feats=128, normalize=True, offset=-0.5),
    encoder=dict(
        num_layers=6,
        layer_cfg=dict(
            self_attn_cfg=dict(embed_dims=256, num_heads=8, num_points=4, dropout=0.1),
            ffn_cfg=dict(embed_dims=256, feedforward_channels=1024, ffn_drop=0.1),
        ),
    ),
    decoder=dict(
        num_layers=6,
        return_intermediate=True,
        post_norm_cfg=None,
        layer_cfg=dict(
            self_attn_cfg=dict(embed_dims=256, num_heads=8, dropout=0.1),
            cross_attn_cfg=dict(embed_dims=256, num_heads=8, num_points=4, dropout=0.1),
            ffn_cfg=dict(embed_dims=256, feedforward_channels=1024, ffn_drop=0.1),
        ),
    ),
    bbox_head=dict(
        type="PROBHead",
        embed_dims=256,
        objectness=dict(type="ProbObjectnessHead", gaussian="diagonal", temperature=1.3),
        loss=dict(cls_weight=2.0, l1_weight=5.0, giou_weight=2.0, objectness_weight=8e-4),
    ),
    test_cfg=dict(max_per_img=100),
)

# The rates come from the recipe's `stages`.
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="FusedAdamW", weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1),
    paramwise_cfg=dict(
        custom_keys=dict(sampling_offsets=dict(lr_mult=0.1), reference_points=dict(lr_mult=0.1))
    ),
)
total_batch_size = 20  # the paper's 4 GPUs of 5 images each
