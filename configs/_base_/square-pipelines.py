"""Images stretched to squares, and three fixed views for training, whose features a cache can hold."""

_load = dict(type="LoadImageFromFile")
_boxes = dict(type="LoadAnnotations", with_bbox=True)
_resize = dict(type="Resize", scale=(448, 448), backend="pillow", interpolation="bicubic")
_pack = dict(type="PackDetInputs", meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor"))

train_dataloader = dict(
    batch_size=8,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(type="OWODDataset", pipeline=[_load, _boxes, _resize, _pack]),
    # 32, 22 and 15 patches a side. The small views are where training sees small objects.
    collate_fn=dict(
        type="collate_one_view", views=[dict(zoom=1), dict(zoom=22 / 32, flip=True), dict(zoom=15 / 32)]
    ),
)
# The first view again, so that pseudo-labels and exemplars need no features of their own.
scoring_pipeline = [_load, _resize, _pack]
test_dataloader = dict(
    batch_size=4,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="OWODDataset", view="test", pipeline=[_load, {**_resize, "scale": (560, 560)}, _boxes, _pack]
    ),
)

del _load, _boxes, _resize, _pack
