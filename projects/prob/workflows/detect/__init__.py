"""`prob detect`: its sources, and the files that it writes."""
