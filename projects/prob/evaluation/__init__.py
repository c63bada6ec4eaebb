"""Open-world metrics. Only ``metric`` needs MMDetection."""
