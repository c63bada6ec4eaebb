"""The default model: all 20 classes of VOC 2007 at once, on a frozen DINOv2-S."""

_base_ = ["../_base_/prob-dinov2-s.py", "../_base_/square-pipelines.py", "../_base_/runtime.py"]

data_root = "data/VOCdevkit"
train_dataloader = dict(dataset=dict(split="trainval"))
test_dataloader = dict(dataset=dict(split="test"))

tasks = [
    [
        *(
            "aeroplane",
            "bicycle",
            "bird",
            "boat",
            "bottle",
            "bus",
            "car",
            "cat",
            "chair",
            "cow",
            "diningtable",
        ),
        *("dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
    ]
]
stages = dict(base=dict(epochs=8, lr=2e-3, warmup_steps=50, anneal=True))

test_evaluator = [dict(type="OWODMetric", ap="11-point")]
