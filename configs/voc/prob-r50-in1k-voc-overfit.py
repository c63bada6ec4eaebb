"""A check that the paper's model can learn: it trains and is tested on the same eight photographs."""

_base_ = "prob-r50-in1k-voc-10+10.py"

tasks = [_base_.tasks[0] + _base_.tasks[1]]
stages = dict(base=dict(epochs=120, lr=2e-4, backbone_lr=2e-5, lr_drop=100))
exemplars = None
image_scale = 0.24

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

optim_wrapper = dict(accumulative_counts=1)
default_hooks = dict(checkpoint=dict(interval=20))
