"""The open-world protocol: benchmarks, what a task may see, and the exemplar memory."""
