"""PROB on a frozen DINOv2-S, with its optimizer."""

_base_ = "prob-detr.py"

model = dict(
    type="ProposalDETR",
    num_queries=300,
    precision="auto",
    backbone=dict(
        type="FrozenViT",
        architecture="vit_small_patch14_reg4_dinov2",
        weights="hf://timm/vit_small_patch14_reg4_dinov2.lvd142m@c04b5193082a8d5b0c4856c7937384a48136c5de",
        out_indices=(3, 8, 11),
    ),
    neck=dict(type="PatchPyramid", in_channels=[384, 384, 384], out_channels=128, num_outs=3),
    decoder=dict(
        type="ProposalDecoder",
        num_layers=2,
        train_queries=100,
        layer_cfg=dict(
            self_attn_cfg=dict(embed_dims=128, num_heads=4, dropout=0.0),
            cross_attn_cfg=dict(embed_dims=128, num_heads=4, num_levels=3, num_points=4, dropout=0.0),
            ffn_cfg=dict(embed_dims=128, feedforward_channels=512, ffn_drop=0.0),
        ),
    ),
    bbox_head=dict(
        type="ProposalHead",
        embed_dims=128,
        objectness=dict(type="ProbObjectnessHead", gaussian="diagonal", temperature=0.15),
        loss=dict(cls_weight=2.0, l1_weight=2.0, giou_weight=2.0, objectness_weight=1e-3, unknown_weight=0.5),
    ),
    # The thresholds are for `prob detect`, and go by the best F1 on COCO images that no training saw.
    test_cfg=dict(max_per_img=100, nms_iou=0.5, known_threshold=0.4, unknown_threshold=0.24),
)
pseudo_labels = dict(unknown_per_image=40, part_discount=0.7)

# The rates come from the recipe's `stages`.
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="TimmMuon", weight_decay=0.05, adjust_lr_fn="match_rms_adamw", nesterov=True),
    clip_grad=dict(max_norm=5),
)
