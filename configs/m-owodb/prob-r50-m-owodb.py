"""The paper's model on M-OWODB, tasks 1 to 4."""

_base_ = ["../_base_/prob-r50.py", "../_base_/m-owodb-protocol.py"]
