"""PROB on a frozen vision transformer, with queries that start from proposed boxes."""
