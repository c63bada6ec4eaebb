_base_ = "../prob-r50-s-owodb.py"

globals().update(__import__("prob_owod").stage_settings(_base_, "t3-learn", "work_dirs/prob-r50-s-owodb"))
