"""prob-dinov2-s-voc-sam on DINOv2-B, with a wider head and larger images."""

_base_ = ["prob-dinov2-s-voc-sam.py"]

_attention = dict(embed_dims=192, num_heads=6)
model = dict(
    backbone=dict(
        architecture="vit_base_patch14_reg4_dinov2",
        weights="hf://timm/vit_base_patch14_reg4_dinov2.lvd142m@3b06466a5548c52b8b98822e1390987695fcbf82",
    ),
    neck=dict(in_channels=[768, 768, 768], out_channels=192),
    decoder=dict(
        layer_cfg=dict(
            self_attn_cfg=_attention,
            cross_attn_cfg=_attention,
            ffn_cfg=dict(embed_dims=192),
        )
    ),
    bbox_head=dict(embed_dims=192),
)
del _attention

test_dataloader = dict(
    dataset=dict(
        pipeline=[
            {**step, "scale": (840, 840)} if step["type"] == "Resize" else step
            for step in _base_.test_dataloader.dataset.pipeline
        ]
    )
)
