"""For tools/test.py and init_detector: the paper's model after task 3 of M-OWODB."""

_base_ = "prob-r50-m-owodb-t1.py"

test_dataloader = dict(dataset=dict(data_root=_base_.data_root, tasks=_base_.tasks[:3]))
model = dict(bbox_head=dict(classes=[name for task in _base_.tasks[:3] for name in task]))
