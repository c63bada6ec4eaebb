"""The paper's model on VOC 2007: ten classes, and then ten more."""

_base_ = ["../_base_/prob-r50.py", "../_base_/voc-10+10-protocol.py"]
