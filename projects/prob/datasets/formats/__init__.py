"""A reader for each annotation format, and the one record type that they give."""
