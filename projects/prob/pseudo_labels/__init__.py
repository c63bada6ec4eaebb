"""Objects that a model labels, for training."""
