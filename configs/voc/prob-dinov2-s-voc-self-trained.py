"""All of trainval, labelled by a teacher that SAM taught on a part of it. See docs/overlap-objectness.md."""

_base_ = ["prob-dinov2-s-voc-sam-cached.py"]

load_from = "work_dirs/teacher/t1-base/model.safetensors"
# No score reaches `min_score`, so the teacher labels no known class.
pseudo_labels = dict(
    _delete_=True, source="previous", previous=load_from, min_score=2, unknown_per_image=60, half_rank=8
)
model = dict(neck=dict(dropout=0.2), test_cfg=dict(known_threshold=0.28, unknown_threshold=0.34))
stages = dict(base=dict(epochs=3))
feature_cache_gb = 40
