# `vectorised(loop, *arguments)` calls a `noexcept nogil` function with the processor's widest vector instructions.
# The compiler of C++ checks the arguments. There is one name for each type of result.

cdef extern from "dispatch.hpp" nogil:
    const int instruction_set
    void vectorised "VECTORISED"(...)
    double vectorised_real "VECTORISED"(...)
    Py_ssize_t vectorised_index "VECTORISED"(...)
