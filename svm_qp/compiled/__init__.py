"""The native solver's loops, in Cython. They are compiled when the package is built, if there is a C++ compiler."""
