"""Ours and MMDetection's, in turn. Run ``python -m benchmarks`` in the checkout."""
