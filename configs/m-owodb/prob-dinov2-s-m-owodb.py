"""M-OWODB on a frozen DINOv2-S, with the settings of VOC 10+10 and the paper's memory."""

_base_ = "../voc/prob-dinov2-s-voc-10+10.py"

data_root = "data"
tasks = __import__("prob_owod").benchmark_tasks("M-OWODB")
train_dataloader = dict(dataset=dict(split=["M-OWODB/t1", "M-OWODB/t2", "M-OWODB/t3", "M-OWODB/t4"]))
test_dataloader = dict(dataset=dict(split="M-OWODB/test"))
test_evaluator = [dict(type="OWODMetric"), dict(type="OWODMetric", protocol="paper", prefix="paper")]

total_batch_size = 8
exemplars = dict(
    _delete_=True, strategy="objectness", per_class=[50, 50, 50, 40], budget=[850, 1743, 2361, 2749]
)
