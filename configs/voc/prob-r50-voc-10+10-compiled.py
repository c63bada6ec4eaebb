"""With the transformer's layers under torch.compile, which needs a C++ compiler."""

_base_ = "prob-r50-voc-10+10.py"

custom_hooks = [dict(type="CompileLayersHook")]
