/* Checks the buffers of a call, and reports its errors.
 *
 * Generated code needs dense rows, offsets that fit 32 bits, and outputs apart from all else. It is given a
 * dense copy of any other buffer. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime.h"

static const struct {
    const char *name;
    size_t bytes;
} TYPES[] = {{"no known type", 1}, {"bool", 1}, {"u8", 1}, {"u16", 2}, {"u32", 4}, {"u64", 8},
             {"i8", 1}, {"i16", 2}, {"i32", 4}, {"i64", 8}, {"f32", 4}, {"f64", 8}, {"f16", 2}, {"bf16", 2}};

static _Thread_local char last_error[sizeof((loopwright_run *)0)->error];

const char *loopwright_last_error(void) {
    return last_error;
}

bool loopwright_fail(loopwright_run *run, loopwright_status status, const char *format, ...) {
    if (atomic_compare_exchange_strong(&run->status, &(int){LOOPWRIGHT_OK}, status)) {
        va_list values;
        va_start(values, format);
        vsnprintf(run->error, sizeof run->error, format, values);
        va_end(values);
    }
    return false;
}

void loopwright_error(loopwright_run *run, uint32_t message, const int64_t *values) {
    char text[sizeof run->error] = "";
    for (const char *const *piece = run->messages[message]; *piece; piece++) {
        size_t used = strlen(text);
        snprintf(text + used, sizeof text - used, piece[1] ? "%s%" PRId64 : "%s", *piece, piece[1] ? *values++ : 0);
    }
    loopwright_fail(run, LOOPWRIGHT_REFUSED, "%s", text);
}

void loopwright_lap(loopwright_run *run, uint32_t nest) {
    (void)run, (void)nest;
}

/* More than INT32_MAX stands for too many. */
static int64_t elements(const loopwright_buffer *buffer) {
    int64_t count = 1;
    for (int d = 0; d < buffer->dimensions && count <= INT32_MAX; d++) count *= buffer->dim[d].extent;
    return count;
}

/* The offset of the element furthest from the first, on the side that `sign` gives. */
static int64_t reach(const loopwright_buffer *buffer, int sign) {
    int64_t offset = 0;
    for (int d = 0; d < buffer->dimensions; d++) {
        int64_t step = (int64_t)buffer->dim[d].stride * (buffer->dim[d].extent - 1);
        offset += step * sign > 0 ? step : 0;
    }
    return offset;
}

static intptr_t edge(const loopwright_buffer *buffer, int sign) {
    return (intptr_t)buffer->data + (reach(buffer, sign) + (sign > 0)) * (intptr_t)TYPES[buffer->type].bytes;
}

/* Whether each dimension steps over all of those that have shorter steps. */
static bool has_distinct_elements(const loopwright_buffer *buffer) {
    for (int d = 0; d < buffer->dimensions; d++) {
        int64_t step = llabs(buffer->dim[d].stride), inside = 0;
        for (int other = 0; other < buffer->dimensions; other++) {
            int64_t own = llabs(buffer->dim[other].stride);
            inside += other != d && own <= step ? own * (buffer->dim[other].extent - 1) : 0;
        }
        if (buffer->dim[d].extent > 1 && step <= inside) return false;
    }
    return true;
}

static bool check(loopwright_run *run, const loopwright_pipeline *pipeline, const loopwright_buffer *const *all, int at) {
    const loopwright_slot *slot = &pipeline->slots[at];
    const loopwright_buffer *buffer = all[at];
    const char *name = slot->name;
    if (!buffer) return loopwright_fail(run, LOOPWRIGHT_NULL, "`%s` is a null pointer", name);
    if (buffer->type != slot->type) {
        const char *given = TYPES[(unsigned)buffer->type <= LOOPWRIGHT_BF16 ? buffer->type : 0].name;
        return loopwright_fail(run, LOOPWRIGHT_TYPE, "`%s` is %s, but was given %s", name, TYPES[slot->type].name, given);
    }
    if (buffer->dimensions != slot->dimensions) {
        return loopwright_fail(run, LOOPWRIGHT_DIMENSIONS, "`%s` has %d dimensions, but was given %d", name,
                               slot->dimensions, buffer->dimensions);
    }
    for (int d = 0; d < buffer->dimensions; d++) {
        loopwright_dim dim = buffer->dim[d];
        if (dim.extent < 0) return loopwright_fail(run, LOOPWRIGHT_LAYOUT, "`%s` has a negative extent", name);
        if (dim.min > INT32_MAX - dim.extent) {
            return loopwright_fail(run, LOOPWRIGHT_TOO_LARGE, "the coordinates of `%s` pass 2147483647", name);
        }
        bool follows_its_tuple = at > 0 && !strcmp(slot[-1].name, name);
        if (follows_its_tuple && (dim.min != all[at - 1]->dim[d].min || dim.extent != all[at - 1]->dim[d].extent)) {
            return loopwright_fail(run, LOOPWRIGHT_LAYOUT, "`%s` is a tuple, so its buffers must have one shape", name);
        }
    }
    if (elements(buffer) > INT32_MAX) {
        return loopwright_fail(run, LOOPWRIGHT_TOO_LARGE, "`%s` has more than 2147483647 elements", name);
    }
    if (elements(buffer) == 0) return true;
    if (!buffer->data) return loopwright_fail(run, LOOPWRIGHT_NULL, "the data of `%s` is a null pointer", name);
    if ((uintptr_t)buffer->data % TYPES[slot->type].bytes) {
        return loopwright_fail(run, LOOPWRIGHT_LAYOUT, "the data of `%s` is not aligned for its type", name);
    }
    bool is_shared = at >= pipeline->inputs && !has_distinct_elements(buffer);
    for (int other = pipeline->inputs; other < at; other++) is_shared |= all[other]->data == buffer->data;
    return !is_shared || loopwright_fail(run, LOOPWRIGHT_LAYOUT, "elements of the output `%s` share memory", name);
}

static bool needs_copy(const loopwright_pipeline *pipeline, const loopwright_buffer *const *all, int at) {
    const loopwright_buffer *buffer = all[at];
    if (elements(buffer) == 0) return false;
    bool is_odd = buffer->dimensions > 0 && buffer->dim[0].stride != 1;
    for (int d = 0; d < buffer->dimensions; d++) is_odd |= buffer->dim[d].stride <= 0;
    for (int other = 0; at >= pipeline->inputs && other < pipeline->buffers; other++) {
        if (other == at || elements(all[other]) == 0) continue;
        is_odd |= edge(buffer, -1) < edge(all[other], 1) && edge(all[other], -1) < edge(buffer, 1);
    }
    /* The elements of a tuple are reached through one set of strides. */
    const char *name = pipeline->slots[at].name;
    bool is_tuple = (at > 0 && !strcmp(pipeline->slots[at - 1].name, name)) ||
                    (at + 1 < pipeline->buffers && !strcmp(pipeline->slots[at + 1].name, name));
    for (int d = 1; is_tuple && d < buffer->dimensions; d++) {
        is_odd |= buffer->dim[d].stride != (int64_t)buffer->dim[d - 1].stride * buffer->dim[d - 1].extent;
    }
    return is_odd || reach(buffer, 1) >= INT32_MAX;
}

/* Copies the first `dimensions` of one layout to another. */
static void copy(char *to, const loopwright_dim *to_dim, const char *from, const loopwright_dim *from_dim, int dimensions,
                 ptrdiff_t bytes) {
    static const loopwright_dim POINT = {0, 1, 1};
    const loopwright_dim *out = dimensions ? &to_dim[dimensions - 1] : &POINT;
    ptrdiff_t to_step = out->stride * bytes, from_step = dimensions ? from_dim[dimensions - 1].stride * bytes : 0;
#define EACH(statement) for (ptrdiff_t i = 0, count = out->extent; i < count; i++) statement
#define MOVE(size) EACH(memcpy(to + i * to_step, from + i * from_step, size))
    if (dimensions > 1) EACH(copy(to + i * to_step, to_dim, from + i * from_step, from_dim, dimensions - 1, bytes));
    else if (bytes == 1) MOVE(1);
    else if (bytes == 2) MOVE(2);
    else if (bytes == 4) MOVE(4);
    else MOVE(8);
}

static void copy_buffer(const loopwright_buffer *to, const loopwright_buffer *from) {
    copy(to->data, to->dim, from->data, from->dim, to->dimensions, TYPES[to->type].bytes);
}

static bool compute(loopwright_run *run, const loopwright_pipeline *pipeline, const loopwright_buffer *const *given,
                    const uint64_t *params) {
    loopwright_buffer used[pipeline->buffers];
    uint64_t words[pipeline->buffers * (1 + 3 * 16) + pipeline->params], *word = words;
    for (int at = 0; at < pipeline->buffers; at++) {
        if (!check(run, pipeline, given, at)) return false;
    }
    for (int at = 0; at < pipeline->buffers; at++) {
        loopwright_buffer *own = memcpy(&used[at], given[at], sizeof *own);
        if (needs_copy(pipeline, given, at)) {
            own->data = loopwright_take(elements(own) * TYPES[own->type].bytes);
            if (!own->data) return loopwright_fail(run, LOOPWRIGHT_NO_MEMORY, "there is no room for a dense copy");
            for (int d = 0; d < own->dimensions; d++) own->dim[d].stride = d ? own->dim[d - 1].stride * own->dim[d - 1].extent : 1;
            /* An output too, since `undef` leaves elements as they are. */
            copy_buffer(own, given[at]);
        }
        *word++ = (uintptr_t)own->data;
        for (const loopwright_dim *dim = own->dim; dim < own->dim + own->dimensions; dim++) {
            *word++ = dim->min, *word++ = dim->extent, *word++ = dim->stride;
        }
    }
    memcpy(word, params, pipeline->params * sizeof *params);
    if (!pipeline->entry(run, words)) return false;
    for (int at = pipeline->inputs; at < pipeline->buffers; at++) {
        if (used[at].data != given[at]->data) copy_buffer(given[at], &used[at]);
    }
    return true;
}

int loopwright_call(const loopwright_pipeline *pipeline, const loopwright_buffer *const *buffers, const uint64_t *params) {
    loopwright_run run = {.messages = pipeline->messages};
    if (loopwright_enter_arena()) {
        compute(&run, pipeline, buffers, params);
        loopwright_leave_arena();
    } else {
        loopwright_fail(&run, LOOPWRIGHT_NO_MEMORY, "there is no memory left");
    }
    if (run.status != LOOPWRIGHT_OK) strcpy(last_error, run.error);
    return run.status;
}
