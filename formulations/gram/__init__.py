"""Kernel values held whole."""
