"""PROB's head on DINO, on M-OWODB. The schedule is the paper's, and is not tuned for this detector."""

_base_ = ["../_base_/prob-dino-r50.py", "../_base_/m-owodb-protocol.py"]
