"""Stored models: loading ours, and converting the authors'."""
