"""Kernels: decomposition with SMO, and then exact steps on the free rows."""
