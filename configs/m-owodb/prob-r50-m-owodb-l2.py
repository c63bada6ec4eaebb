"""PROB-L2: the Euclidean distance from 0 in place of the Mahalanobis distance."""

_base_ = "prob-r50-m-owodb.py"

model = dict(bbox_head=dict(objectness=dict(gaussian="identity")))
compare_with = "PROB-L2"
