"""The method as the paper writes it, with a full covariance. The published figures are of a diagonal one."""

_base_ = "prob-r50-m-owodb.py"

model = dict(bbox_head=dict(objectness=dict(gaussian="full")))
