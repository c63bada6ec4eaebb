"""Datasets read in place. Only ``dataset`` needs MMDetection."""
