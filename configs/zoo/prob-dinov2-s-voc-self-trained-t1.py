"""For tools/test.py and init_detector: the self-trained model."""

_base_ = "../voc/prob-dinov2-s-voc-self-trained.py"

test_dataloader = dict(dataset=dict(data_root=_base_.data_root, tasks=_base_.tasks[:1]))
model = dict(bbox_head=dict(classes=[name for task in _base_.tasks[:1] for name in task]))
load_from = stages = train_cfg = train_dataloader = optim_wrapper = None
