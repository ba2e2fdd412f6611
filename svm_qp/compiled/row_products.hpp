// What row_products.pyx cannot say in Cython.
#pragma once

#include <cstddef>
#include <cstring>

// Lets an object through `vectorised`, to which Cython passes no Python object.
#define BORROWED(object) (object)

#if defined(__GNUC__)
typedef double Doubles __attribute__((vector_size(32)));
static inline void prefetch(const void* start, std::ptrdiff_t bytes) { __builtin_prefetch((const char*)start + bytes); }
static inline void keep_scalar() { __asm__ volatile(""); }  // a loop that calls this is not vectorised
#else
typedef double Doubles;
static inline void prefetch(const void*, std::ptrdiff_t) {}
static inline void keep_scalar() {}
#endif

constexpr int per_pack = sizeof(Doubles) / sizeof(double), packs = 8 / per_pack;

// sums[f][g] += sum_k weighted[k][f] rows[k][g], for k < count, f < 4 and g < 8. Each matrix has `width` columns.
// The tile stays in vector registers meanwhile.
static inline void add_tile(const double* weighted, const double* rows, std::ptrdiff_t count, std::ptrdiff_t width,
                            double* sums) {
    Doubles tile[4][packs] = {}, x;
    for (std::ptrdiff_t k = 0; k < count; k++)
        for (int g = 0; g < packs; g++) {
            std::memcpy(&x, rows + k * width + g * per_pack, sizeof x);
            for (int f = 0; f < 4; f++) tile[f][g] += weighted[k * width + f] * x;
        }
    for (int f = 0; f < 4; f++)
        for (int g = 0; g < packs; g++) {
            std::memcpy(&x, sums + f * width + g * per_pack, sizeof x);
            x += tile[f][g];
            std::memcpy(sums + f * width + g * per_pack, &x, sizeof x);
        }
}

// sums = sum_e weights[e] lines[chosen[e]], for e < count, where a line has 8 entries.
static inline void sum_lines(const double* weights, const int* chosen, std::ptrdiff_t count, const double* lines,
                             double* sums) {
    Doubles even[packs] = {}, odd[packs] = {}, x;
    auto add = [&](Doubles* total, std::ptrdiff_t e) {
        for (int g = 0; g < packs; g++) {
            std::memcpy(&x, lines + 8 * std::ptrdiff_t(chosen[e]) + g * per_pack, sizeof x);
            total[g] += weights[e] * x;
        }
    };
    for (std::ptrdiff_t e = 0; e + 1 < count; e += 2) add(even, e), add(odd, e + 1);
    if (count % 2) add(even, count - 1);
    for (int g = 0; g < packs; g++) {
        x = even[g] + odd[g];
        std::memcpy(sums + g * per_pack, &x, sizeof x);
    }
}

// sums[k] = rows[k] . v for k < 4, where each has n entries.
static inline void four_dots(const double* const* rows, const double* v, std::ptrdiff_t n, double* sums) {
    Doubles total[4] = {}, x, w;
    std::ptrdiff_t f = 0;
    for (; f + per_pack <= n; f += per_pack) {
        std::memcpy(&w, v + f, sizeof w);
        for (int k = 0; k < 4; k++) {
            std::memcpy(&x, rows[k] + f, sizeof x);
            total[k] += x * w;
        }
    }
    for (int k = 0; k < 4; k++) {
#if defined(__GNUC__)
        sums[k] = (total[k][0] + total[k][2]) + (total[k][1] + total[k][3]);
#else
        sums[k] = total[k];
#endif
    }
    for (; f < n; f++) {
        for (int k = 0; k < 4; k++) sums[k] += rows[k][f] * v[f];
        keep_scalar();
    }
}
