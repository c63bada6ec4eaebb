"""PROB's head on DINO, as MMDetection's 4-scale config has it, with the paper's backbone and losses."""

_base_ = "prob-r50.py"

_ffn = dict(feedforward_channels=2048, ffn_drop=0.0)
model = dict(
    type="PROBDINO",
    num_queries=900,
    positional_encoding=dict(offset=0.0, temperature=20),
    encoder=dict(layer_cfg=dict(self_attn_cfg=dict(dropout=0.0), ffn_cfg=_ffn)),
    decoder=dict(
        layer_cfg=dict(self_attn_cfg=dict(dropout=0.0), cross_attn_cfg=dict(dropout=0.0), ffn_cfg=_ffn)
    ),
    dn_cfg=dict(label_noise_scale=0.5, box_noise_scale=1.0, group_cfg=dict(dynamic=True, num_dn_queries=100)),
)
del _ffn
