"""The detector, its heads and its losses."""
