// What the recursive filters are timed against: serial loops, and a parallel copy.
#include <stdint.h>

// Each section is b0, b1, b2, 1, a1, a2. Direct form I has the shortest wait from one output to the next.
static inline void cascade(int count, const float *restrict sections, const float *restrict src,
                           float *restrict out, long length) {
    float past[5][2] = {{0}};
    for (long i = 0; i < length; i++) {
        float value = src[i];
#pragma GCC unroll 4
        for (int s = 0; s < count; s++) {
            const float *c = sections + 6 * s;
            float next = c[0] * value + c[1] * past[s][0] + c[2] * past[s][1] - c[5] * past[s + 1][1] -
                         c[4] * past[s + 1][0];
            past[s][1] = past[s][0];
            past[s][0] = value;
            value = next;
        }
        past[count][1] = past[count][0];
        past[count][0] = out[i] = value;
    }
}

void biquad(const float *sections, const float *src, float *out, long length) {
    cascade(1, sections, src, out, length);
}

void equalizer(const float *sections, const float *src, float *out, long length) {
    cascade(4, sections, src, out, length);
}

void copy_floats(const float *restrict src, float *restrict out, long length) {
#pragma omp parallel for simd
    for (long i = 0; i < length; i++) out[i] = src[i];
}

void copy_bytes(const uint8_t *restrict src, uint32_t *restrict out, long length) {
#pragma omp parallel for simd
    for (long i = 0; i < length; i++) out[i] = src[i];
}
