"""PROB-IL: random exemplars."""

_base_ = "prob-r50-m-owodb.py"

exemplars = dict(strategy="random")
compare_with = "PROB-IL"
