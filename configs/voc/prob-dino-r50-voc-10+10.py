"""PROB's head on DINO, on VOC 10+10. The schedule is the paper's, and is not tuned for this detector."""

_base_ = ["../_base_/prob-dino-r50.py", "../_base_/voc-10+10-protocol.py"]
