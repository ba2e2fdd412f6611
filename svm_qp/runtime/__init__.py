"""Threads, limits on time and memory, Ctrl-C and compilation. Nothing here knows of SVMs."""
