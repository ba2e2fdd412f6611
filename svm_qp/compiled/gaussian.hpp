// The three vector loops of gaussian.pyx, in float64 or float32.
//
// A line holds one number for each target of a panel: 32 doubles or 64 floats. No loop mixes the lanes of a line, so a
// target's result does not depend on the other targets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dispatch.hpp"

// A pack is as many numbers as one instruction takes. Without GCC's vector types, it is one number.
#if defined(__GNUC__)
#if defined(__x86_64__)
#define PACK __attribute__((vector_size(32)))
#else
#define PACK __attribute__((vector_size(16)))
#endif
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define PACK
#define UNROLLED
#endif

// `series` is Taylor's series of exp, shortened by Chebyshev economisation on |f| <= log(2) / 2. Adding `rounder`
// rounds to a whole number, and leaves it in the last bits with the exponent's bias.
template <class Real> struct Format;

template <> struct Format<double> {
    typedef double Pack PACK;
    typedef std::uint64_t Bits PACK;
    static constexpr int mantissa = 52, degree = 11;
    static constexpr double least = -709, rounder = 0x1.8p52 + 1023;
    static constexpr double log2_high = 0.6931471806019545, log2_low = -4.2009150726810846e-11;
    static constexpr double series[] = {
        2.511487016770692e-08, 2.763264060292086e-07, 2.755722495622737e-06, 2.4801485479363404e-05,
        0.0001984126990921974, 0.0013888888952317937, 0.008333333333309526, 0.04166666666648808,
        0.16666666666666702, 0.5000000000000019, 1.0, 1.0};
};

template <> struct Format<float> {
    typedef float Pack PACK;
    typedef std::uint32_t Bits PACK;
    static constexpr int mantissa = 23, degree = 5;
    static constexpr float least = -40, rounder = 0x1.8p23f + 127;
    static constexpr float log2_high = 0.693147181f, log2_low = 0;
    static constexpr float series[] = {0.008375129f, 0.041917530f, 0.166664155f, 0.499988691f, 1.000000038f, 1.000000075f};
};

constexpr int run_length = 32;  // the most sources in one call

template <class Real> struct Lines : Format<Real> {
    using F = Format<Real>;
    using Pack = typename F::Pack;
    static constexpr std::ptrdiff_t lanes = 256 / sizeof(Real);
    static constexpr int step = sizeof(Pack) / sizeof(Real);

    static void load(Pack& pack, const Real* from) { std::memcpy(&pack, from, sizeof pack); }
    static void store(Real* to, const Pack& pack) { std::memcpy(to, &pack, sizeof pack); }

    // The panel is read `band` lines at a time, which changes no sum's order.
    static void exponents(const Real* panel, std::ptrdiff_t width, std::ptrdiff_t band, const Real* data,
                          const int* columns, const std::ptrdiff_t* starts, const double* squares,
                          const std::ptrdiff_t* sources, std::ptrdiff_t count, Real* out) {
        std::ptrdiff_t next[run_length];
        for (std::ptrdiff_t first = 0; first == 0 || first < width; first += band)
            for (std::ptrdiff_t k = 0; k < count; k++) {
                const std::ptrdiff_t j = sources[k], begin = first ? next[k] : starts[j], end = starts[j + 1];
                const Real* so_far = first ? out + k * lanes : panel + width * lanes;
                const Real square = first ? 0 : Real(squares[j]);
                for (int lane = 0; lane < lanes; lane += 8 * step) {
                    Pack sum[8], a;
                    UNROLLED for (int p = 0; p < 8; p++) {
                        load(a, so_far + lane + p * step);
                        sum[p] = a - square;
                    }
                    std::ptrdiff_t e = begin;
                    for (; e < end && columns[e] < first + band; e++) {
                        const Real* line = panel + columns[e] * lanes + lane;
                        UNROLLED for (int p = 0; p < 8; p++) {
                            load(a, line + p * step);
                            sum[p] += a * data[e];
                        }
                    }
                    next[k] = e;
                    UNROLLED for (int p = 0; p < 8; p++) store(out + k * lanes + lane + p * step, sum[p]);
                }
            }
    }

    // e^x = 2^k e^f, as in Cody and Waite (1980), Software Manual for the Elementary Functions.
    static void exponentiate(Real* values, std::ptrdiff_t count) {
        const Pack least = Pack{} + F::least;
        for (Real* at = values; at < values + count * lanes; at += 4 * step) {
            Pack power[4], f[4], value[4], x;
            UNROLLED for (int p = 0; p < 4; p++) {
                load(x, at + p * step);
                x = least > x ? least : x;
                power[p] = x * Real(1.4426950408889634) + F::rounder;
                const Pack k = power[p] - F::rounder;
                f[p] = x - k * F::log2_high;
                if (F::log2_low != 0) f[p] -= k * F::log2_low;
                value[p] = f[p] * F::series[0] + F::series[1];
            }
            UNROLLED for (int term = 2; term <= F::degree; term++) {
                UNROLLED for (int p = 0; p < 4; p++) value[p] = value[p] * f[p] + F::series[term];
            }
            UNROLLED for (int p = 0; p < 4; p++) {
                typename F::Bits bits;
                std::memcpy(&bits, &power[p], sizeof bits);
                bits = bits << F::mantissa;
                std::memcpy(&x, &bits, sizeof bits);
                store(at + p * step, value[p] * x);
            }
        }
    }

    static void add_run(const Real* values, const std::ptrdiff_t* lines, std::ptrdiff_t first, const double* beta,
                        const double* weights, std::ptrdiff_t count, Real* sums) {
        for (int lane = 0; lane < lanes; lane += 4 * step) {
            Pack run[4], size[4], K, before;
            UNROLLED for (int p = 0; p < 4; p++) {
                load(run[p], sums + 2 * lanes + lane + p * step);
                size[p] = Pack{};
            }
            for (std::ptrdiff_t k = 0; k < count; k++) {
                const Real* line = values + (lines ? lines[k] - first : k) * lanes + lane;
                UNROLLED for (int p = 0; p < 4; p++) {
                    load(K, line + p * step);
                    run[p] += K * Real(beta[k]);
                    if (sizeof(Real) == 8) size[p] += K * Real(weights[k]);
                }
            }
            UNROLLED for (int p = 0; p < 4; p++) {
                Real* at = sums + lane + p * step;
                load(before, at);
                const Pack after = before + run[p];
                store(at, after);
                store(at + 2 * lanes, run[p] - (after - before));  // Kahan: what was lost starts the next run
                load(before, at + lanes);
                store(at + lanes, before + size[p]);
            }
        }
    }
};

// out[k] = panel[width] - squares[j] + sum_e data[e] panel[columns[e]], over the entries e of row j = sources[k].
template <class Real, class... Rest> static void exponents(Real* panel, Rest... rest) {
    VECTORISED(Lines<Real>::exponents, panel, rest...);
}

// exp of `count` lines in place, for x <= 1. In float64 it is right to an ulp, and what would be subnormal is 0.
template <class Real> static void exponentiate(Real* values, std::ptrdiff_t count) {
    VECTORISED(Lines<Real>::exponentiate, values, count);
}

// Add sum_k beta[k] values[lines[k] - first] to the first line of `sums`, and in float64 the same with `weights` to
// the second. The third line carries the first one's rounding error. Without `lines`, the k-th term is values[k].
template <class Real, class... Rest> static void add_run(Real* values, Rest... rest) {
    VECTORISED(Lines<Real>::add_run, values, rest...);
}
