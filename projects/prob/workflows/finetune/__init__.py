"""`prob train` and `prob teach`."""
