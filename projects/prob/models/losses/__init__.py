"""Matching and losses, for all decoder layers at once and in float32."""
