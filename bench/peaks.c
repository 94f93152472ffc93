/* Loops that keep one processor's arithmetic, or its loads, as busy as they can be. */

#include <stddef.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

/* Enough independent chains to hide the latency of two units, and few enough for 16 registers. */
#define CHAINS 12

/* Where totals go, so that the compiler must compute them. */
_Thread_local volatile double sink;

/* Defines a function that gives the number of operations that it has done. */
#define MULTIPLY_ADD(name, element)                                            \
    double name(size_t turns) {                                                \
        typedef element vector __attribute__((vector_size(VECTOR_BYTES)));     \
        vector chains[CHAINS], total = {0};                                    \
        for (int chain = 0; chain < CHAINS; chain++)                           \
            chains[chain] = total + (element)(chain + turns);                  \
        for (size_t turn = 0; turn < turns; turn++) {                          \
            _Pragma("GCC unroll 12")                                           \
            for (int chain = 0; chain < CHAINS; chain++)                       \
                chains[chain] = chains[chain] * (element)0.75 + (element)0.3;  \
        }                                                                      \
        for (int chain = 0; chain < CHAINS; chain++)                           \
            total += chains[chain];                                            \
        for (size_t lane = 0; lane < VECTOR_BYTES / sizeof(element); lane++)   \
            sink = total[lane];                                                \
        return 2.0 * turns * CHAINS * (VECTOR_BYTES / sizeof(element));        \
    }

MULTIPLY_ADD(multiply_add_float32, float)
MULTIPLY_ADD(multiply_add_float64, double)

/* One stream alone does not keep enough loads in flight. */
#define STREAMS 4

typedef long words __attribute__((vector_size(VECTOR_BYTES)));

/* Reads an array that is aligned to a vector `passes` times, and gives the bytes read. */
double read_array(const volatile words *array, size_t bytes, size_t passes) {
    size_t length = bytes / VECTOR_BYTES / STREAMS;
    words totals[STREAMS] = {{0}};
    for (size_t pass = 0; pass < passes; pass++) {
        for (size_t at = 0; at < length; at++) {
#pragma GCC unroll 4
            for (int stream = 0; stream < STREAMS; stream++)
                totals[stream] |= array[stream * length + at];
        }
    }
    for (int stream = 0; stream < STREAMS; stream++)
        sink = totals[stream][0];
    return (double)passes * length * STREAMS * VECTOR_BYTES;
}
