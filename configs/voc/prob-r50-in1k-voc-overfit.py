"""A check that the paper's model can learn: it trains and is tested on the same eight photographs."""

_base_ = "prob-r50-in1k-voc-10+10.py"

tasks = __import__("prob_owod").benchmark_tasks("VOC")
stages = dict(base=dict(epochs=160, lr=2e-4, backbone_lr=2e-5, lr_drop=130))
exemplars = None
image_scale = 0.24

# Dropout is there to prevent exactly this.
model = dict(
    encoder=dict(layer_cfg=dict(self_attn_cfg=dict(dropout=0.0), ffn_cfg=dict(ffn_drop=0.0))),
    decoder=dict(
        layer_cfg=dict(
            self_attn_cfg=dict(dropout=0.0), cross_attn_cfg=dict(dropout=0.0), ffn_cfg=dict(ffn_drop=0.0)
        )
    ),
)
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    dataset=dict(
        indices=8,
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="Resize", scale=(1333, 800), keep_ratio=True),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_dataloader = dict(num_workers=0, dataset=dict(split="trainval", indices=8))

total_batch_size = 2
optim_wrapper = dict(
    # In so few steps, a reference point at a tenth of the rate would hardly move towards its object.
    paramwise_cfg=dict(custom_keys=dict(reference_points=dict(lr_mult=1.0))),
)
default_hooks = dict(checkpoint=dict(interval=20))
