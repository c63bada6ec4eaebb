"""Hooks and checkpoints: what a stage adds to MMEngine's runner."""
