"""For tools/test.py and init_detector: the paper's model after task 1 of S-OWODB."""

_base_ = "../s-owodb/prob-r50-s-owodb.py"

test_dataloader = dict(dataset=dict(data_root=_base_.data_root, tasks=_base_.tasks[:1]))
model = dict(bbox_head=dict(classes=[name for task in _base_.tasks[:1] for name in task]))
stages = train_cfg = train_dataloader = optim_wrapper = None
