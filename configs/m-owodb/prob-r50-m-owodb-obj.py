"""PROB-Obj: the Gaussian is fitted and scores, but no loss pulls objects towards it."""

_base_ = "prob-r50-m-owodb.py"

model = dict(bbox_head=dict(loss=dict(objectness_weight=0.0)))
compare_with = "PROB-Obj"
