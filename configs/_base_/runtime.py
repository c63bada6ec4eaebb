"""Hooks, logging and the loops."""

try:  # an MMDetection checkout's own copy, which need not be installed
    __import__("projects.prob")
except ModuleNotFoundError:
    __import__("prob_owod")
custom_imports = dict(imports=["prob_owod.registry"], allow_failed_imports=False)
default_scope = "mmdet"
randomness = dict(seed=0)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50),
    # MMEngine deletes the oldest checkpoint before it writes the next, so one more has to survive a kill.
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2, backend_args=dict(backend="atomic")),
    visualization=dict(type="DetVisualizationHook"),
)
visualizer = dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")
# The other ranks wait while the first checks every image.
env_cfg = dict(dist_cfg=dict(backend="nccl", timeout=7200))
# MMEngine's default, but for the device, which the model already has and which may be a CPU.
model_wrapper_cfg = dict(type="MMDistributedDataParallel", device_ids=None, broadcast_buffers=False)

train_cfg = dict(by_epoch=True)
test_cfg = dict(type="TestLoop")
test_evaluator = [dict(type="OWODMetric")]
