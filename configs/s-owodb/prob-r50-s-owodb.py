"""The paper's model on S-OWODB, tasks 1 to 4."""

_base_ = "../m-owodb/prob-r50-m-owodb.py"

tasks = __import__("prob_owod").benchmark_tasks("S-OWODB")
train_dataloader = dict(dataset=dict(split=["S-OWODB/t1", "S-OWODB/t2", "S-OWODB/t3", "S-OWODB/t4"]))
test_dataloader = dict(dataset=dict(split="S-OWODB/test"))

model = dict(bbox_head=dict(loss=dict(objectness_weight=1e-3)))
stages = dict(base=dict(lr_drop=31), replay=dict(epochs=[70, 70, 90], lr_drop=50))
exemplars = dict(budget=[850, 1679, 2345, 2664])
