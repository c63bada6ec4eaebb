"""Deformable attention and other fast operators, with nothing to compile at install time."""
