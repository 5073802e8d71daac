/* What wrappers, generated code and the parts of the runtime know of each other. See runtime/abi.rs. */
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "loopwright.h"

/* One call of a pipeline. Each of its messages is some pieces of text, and then a null pointer. */
typedef struct {
    const char *const *const *messages;
    atomic_int status;
    char error[512];
} loopwright_run;

typedef bool loopwright_entry(loopwright_run *run, const uint64_t *words);

/* What a pipeline declares of a buffer. */
typedef struct {
    const char *name;
    loopwright_type type;
    int dimensions;
} loopwright_slot;

typedef struct {
    loopwright_entry *entry;
    const loopwright_slot *slots; /* Inputs first. */
    int inputs, buffers, params;
    const char *const *const *messages;
} loopwright_pipeline;

int loopwright_call(const loopwright_pipeline *, const loopwright_buffer *const *buffers, const uint64_t *params);

/* Keeps the first error of a run, and returns false. */
bool loopwright_fail(loopwright_run *run, loopwright_status status, const char *format, ...);

/* The cores that this process may use. */
int loopwright_cores(void);

/* A thread holds an arena while it takes scratch memory. The first says whether it got one. */
bool loopwright_enter_arena(void);
void loopwright_leave_arena(void);

void *loopwright_take(size_t bytes);

/* Code that fails leaves its memory behind. The second frees all that this thread took since the first. */
void *loopwright_mark(void);
void loopwright_release(void *mark);
