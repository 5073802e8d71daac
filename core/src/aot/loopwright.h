#ifndef LOOPWRIGHT_API
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define LOOPWRIGHT_API extern "C"
#else
#define LOOPWRIGHT_API
#endif

typedef enum {
    LOOPWRIGHT_OK,
    LOOPWRIGHT_NULL,       /* A buffer or its data is a null pointer. */
    LOOPWRIGHT_TYPE,       /* Its type is not the declared one. */
    LOOPWRIGHT_DIMENSIONS, /* Nor is its number of dimensions. */
    LOOPWRIGHT_LAYOUT,     /* A negative extent, misaligned data, or outputs with shared elements. */
    LOOPWRIGHT_TOO_LARGE,  /* More than 2^31 - 1 elements, or coordinates that do not fit an int32_t. */
    LOOPWRIGHT_REFUSED,    /* A buffer is too small, or a requirement does not hold. */
    LOOPWRIGHT_NO_MEMORY
} loopwright_status;

typedef enum {
    LOOPWRIGHT_BOOL = 1,
    LOOPWRIGHT_U8, LOOPWRIGHT_U16, LOOPWRIGHT_U32, LOOPWRIGHT_U64,
    LOOPWRIGHT_I8, LOOPWRIGHT_I16, LOOPWRIGHT_I32, LOOPWRIGHT_I64,
    LOOPWRIGHT_F32, LOOPWRIGHT_F64, LOOPWRIGHT_F16, LOOPWRIGHT_BF16
} loopwright_type;

/* The coordinates min to min + extent - 1, which lie stride elements apart. */
typedef struct {
    int32_t min, extent, stride;
} loopwright_dim;

typedef struct {
    void *data; /* The element with the least coordinates. */
    loopwright_type type;
    int32_t dimensions;
    loopwright_dim dim[16];
} loopwright_buffer;

/* Why this thread's last call of a pipeline failed. */
LOOPWRIGHT_API const char *loopwright_last_error(void);

/* Sets the threads that pipelines use, the caller's included. Zero, as at the start, means one per core that
 * the process may use, within the CPU quota of its cgroup. */
LOOPWRIGHT_API void loopwright_set_threads(int threads);
#endif
