"""A recipe's stages, from planning to results."""
