_base_ = "../prob-r50-voc-19+1.py"

globals().update(__import__("prob_owod").stage_settings(_base_, "t2-replay", "work_dirs/prob-r50-voc-19+1"))
