/* Calls the libraries that library.rs compiles. */
#define _DEFAULT_SOURCE
#include <assert.h>
#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blur.h"
#include "odd_names.h"

enum { W = 131, H = 77, BIAS = 3 };
static uint8_t photo[H][W], expected[H][W];

static int within(int at, int extent) {
    return at < 0 ? 0 : at >= extent ? extent - 1 : at;
}

static loopwright_buffer plane(uint8_t *data, int x_stride, int y_stride) {
    return (loopwright_buffer){data, LOOPWRIGHT_U8, 2, {{0, W, x_stride}, {0, H, y_stride}}};
}

#define AT(buffer, x, y) ((uint8_t *)(buffer).data)[(x) * (buffer).dim[0].stride + (y) * (buffer).dim[1].stride]
#define EACH_POINT for (int y = 0; y < H; y++) for (int x = 0; x < W; x++)

static void check(loopwright_buffer in, loopwright_buffer out) {
    EACH_POINT AT(out, x, y) = 0, AT(in, x, y) = photo[y][x];
    assert(lw_blur(&in, BIAS, &out) == LOOPWRIGHT_OK);
    EACH_POINT assert(AT(out, x, y) == expected[y][x]);
}

static void *check_layouts(void *unused) {
    uint8_t *a = malloc(3 * W * H), *b = malloc(3 * W * H);
    for (int round = 0; round < 20; round++) {
        check(plane(a, 1, W), plane(b, 1, W + 5));
        check(plane(a, 3, 3 * W), plane(a + 1, 3, 3 * W));
        check(plane(a + (H - 1) * W, 1, -W), plane(b, H, 1));
        check(plane(a, 1, W), plane(a, 1, W));
    }
    free(a), free(b);
    return unused;
}

/* It changes if a thread starts or ends. */
static long sum_of_thread_ids(void) {
    long sum = 0, count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks)); count += task->d_name[0] != '.') sum += atol(task->d_name);
    closedir(tasks);
    assert(count == 3);
    return sum;
}

#define REFUSED(change, status, words)                                                 \
    do {                                                                               \
        uint8_t result[H][W];                                                          \
        loopwright_buffer in = plane(&photo[0][0], 1, W), out = plane(&result[0][0], 1, W); \
        change;                                                                        \
        assert(lw_blur(&in, 0, &out) == status && strstr(loopwright_last_error(), words)); \
    } while (0)

static void check_errors(void) {
    REFUSED(in.data = NULL, LOOPWRIGHT_NULL, "`photo`");
    REFUSED(out.type = LOOPWRIGHT_F32, LOOPWRIGHT_TYPE, "`blur` is u8, but was given f32");
    REFUSED(in.dimensions = 3, LOOPWRIGHT_DIMENSIONS, "has 2 dimensions, but was given 3");
    REFUSED(in.dim[0].extent = -1, LOOPWRIGHT_LAYOUT, "negative");
    REFUSED(out.dim[1].stride = W - 1, LOOPWRIGHT_LAYOUT, "share memory");
    REFUSED(in.dim[1].extent = 1 << 30, LOOPWRIGHT_TOO_LARGE, "elements");
    REFUSED(in.dim[1].extent = 0, LOOPWRIGHT_REFUSED, "too small: in dimension 1 it has coordinates 0 to -1");
    assert(lw_blur(NULL, 0, NULL) == LOOPWRIGHT_NULL);
}

static void check_tuples(void) {
    float values[4] = {0.5f, 1, 2, 3}, tangents[4];
    double scaled[4];
    loopwright_buffer in = {values, LOOPWRIGHT_F32, 1, {{0, 4, 1}}}, first = in, second = in;
    first.data = scaled, first.type = LOOPWRIGHT_F64, second.data = tangents;
    assert(lw_odd_names(&in, 2.5, &first, &second) == LOOPWRIGHT_OK);
    assert(scaled[3] == 7.5 && fabsf(tangents[0] - 0.5463025f) < 1e-6f);
    second.dim[0].extent = 3;
    assert(lw_odd_names(&in, 2.5, &first, &second) == LOOPWRIGHT_LAYOUT);
    in.dim[0].extent = first.dim[0].extent = 3;
    assert(lw_odd_names(&in, 2.5, &first, &second) == LOOPWRIGHT_REFUSED);
    assert(!strcmp(loopwright_last_error(), "even ?\?/ \"please\" %s\n"));
}

int main(void) {
    EACH_POINT photo[y][x] = (uint8_t)(x * x + 7 * y);
    EACH_POINT {
        int sum = 0;
        for (int i = 0; i < 9; i++) sum += photo[within(y + i / 3 - 1, H)][within(x + i % 3 - 1, W)];
        expected[y][x] = (uint8_t)(sum / 9 + BIAS);
    }
    loopwright_set_threads(3);
    check_layouts(NULL);
    long threads = sum_of_thread_ids();
    check_errors();
    check_tuples();
    check_layouts(NULL);
    assert(sum_of_thread_ids() == threads);

    pthread_t other;
    pthread_create(&other, NULL, check_layouts, NULL);
    check_layouts(NULL);
    pthread_join(other, NULL);
    puts("all is well");
}
