"""Multi-scale deformable attention, with nothing to compile at install time."""
