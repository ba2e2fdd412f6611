"""Threads, limits on time and memory, and Ctrl-C. Nothing here knows of SVMs."""
