_base_ = "../prob-r50-s-owodb.py"

globals().update(__import__("prob_owod").stage_settings(_base_, "t2-replay", "work_dirs/prob-r50-s-owodb"))
