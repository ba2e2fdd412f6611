// One binary for every processor of an architecture.
//
// VECTORISED(loop, arguments...) compiles `loop`, and all that it calls, once for each instruction set, and runs the
// widest version that this processor has. Only x86-64 has a choice, and only GCC and Clang offer it.
#pragma once

#include <cstdlib>
#include <cstring>

enum InstructionSet { BASELINE, AVX2, AVX512 };

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)

// SVM_QP_INSTRUCTIONS=baseline or avx2 sets a ceiling, so that the narrower versions can be tested anywhere.
static InstructionSet widest_instruction_set() {
    __builtin_cpu_init();
    const char* ceiling = std::getenv("SVM_QP_INSTRUCTIONS");
    auto is = [=](const char* name) { return ceiling && !std::strcmp(ceiling, name); };
    if (is("baseline") || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return BASELINE;
    bool has_avx512 = __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return has_avx512 && !is("avx2") ? AVX512 : AVX2;
}

static const InstructionSet instruction_set = widest_instruction_set();

template <class Loop> __attribute__((flatten, noinline, target("avx512f,avx512dq,avx512vl,avx2,fma")))
static auto on_avx512(Loop loop) { return loop(); }

template <class Loop> __attribute__((flatten, noinline, target("avx2,fma")))
static auto on_avx2(Loop loop) { return loop(); }

template <class Loop> static auto on_widest(Loop loop) {
    return instruction_set == AVX512 ? on_avx512(loop) : instruction_set == AVX2 ? on_avx2(loop) : loop();
}

#define VECTORISED(loop, ...) on_widest([&] { return loop(__VA_ARGS__); })

#else

static const InstructionSet instruction_set = BASELINE;
#define VECTORISED(loop, ...) loop(__VA_ARGS__)

#endif
