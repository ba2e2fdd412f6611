// What row_products.pyx cannot say in Cython.
#pragma once

#include <cstddef>
#include <cstring>

// Lets an object through `vectorised`, to which Cython passes no Python object.
#define BORROWED(object) (object)

#if defined(__GNUC__)
typedef double Doubles __attribute__((vector_size(32)));
static inline void prefetch(const void* start, std::ptrdiff_t bytes) { __builtin_prefetch((const char*)start + bytes); }
#else
typedef double Doubles;
static inline void prefetch(const void*, std::ptrdiff_t) {}
#endif

// sums[f][g] += sum_k weighted[k][f] rows[k][g], for k < count, f < 4 and g < 8. Each matrix has `width` columns.
// The tile stays in vector registers meanwhile.
static inline void add_tile(const double* weighted, const double* rows, std::ptrdiff_t count, std::ptrdiff_t width,
                            double* sums) {
    constexpr int step = sizeof(Doubles) / sizeof(double), packs = 8 / step;
    Doubles tile[4][packs] = {}, x;
    for (std::ptrdiff_t k = 0; k < count; k++)
        for (int g = 0; g < packs; g++) {
            std::memcpy(&x, rows + k * width + g * step, sizeof x);
            for (int f = 0; f < 4; f++) tile[f][g] += weighted[k * width + f] * x;
        }
    for (int f = 0; f < 4; f++)
        for (int g = 0; g < packs; g++) {
            std::memcpy(&x, sums + f * width + g * step, sizeof x);
            x += tile[f][g];
            std::memcpy(sums + f * width + g * step, &x, sizeof x);
        }
}
