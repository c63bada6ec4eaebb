"""S-OWODB on a frozen DINOv2-S."""

_base_ = "../m-owodb/prob-dinov2-s-m-owodb.py"

tasks = __import__("prob_owod").benchmark_tasks("S-OWODB")
train_dataloader = dict(dataset=dict(split=["S-OWODB/t1", "S-OWODB/t2", "S-OWODB/t3", "S-OWODB/t4"]))
test_dataloader = dict(dataset=dict(split="S-OWODB/test"))

exemplars = dict(budget=[850, 1679, 2345, 2664])
