_base_ = "../prob-r50-voc-15+5.py"

globals().update(__import__("prob_owod").stage_settings(_base_, "t2-learn", "work_dirs/prob-r50-voc-15+5"))
