"""What `prob train` and `prob teach` start from. They add the classes, the model and the schedule."""

_base_ = ["prob-dinov2-s.py", "square-pipelines.py", "runtime.py"]

data_root = ""
tasks = []
stages = dict(base=dict(lr=1e-3, warmup_steps=20, anneal=True))
exemplars = dict(strategy="objectness", per_class=50, budget_per_class=50)

# A new class's row starts from nothing, and has few steps in which to grow.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(classifier=dict(lr_mult=8))))
train_dataloader = dict(
    dataset=dict(split="train", view="whole"),
    # The first view is the size of testing.
    collate_fn=dict(views=[dict(zoom=1), dict(zoom=0.8, flip=True), dict(zoom=0.6)]),
)
test_dataloader = dict(batch_size=1, dataset=dict(split="val"))
default_hooks = dict(logger=dict(interval=5), checkpoint=dict(interval=None))
