/* Heap memory for intermediate results. Each thread keeps what it frees for the next tile or run, until it ends. */
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

enum { ALIGNMENT = 64, IDLE_BLOCKS = 256, IDLE_BYTES = 1 << 30 };

/* It takes the first cache line of its memory. */
typedef struct block {
    struct block *next;
    size_t bytes;
} block;

/* Newest first. */
static _Thread_local block *live, *idle;
static _Thread_local size_t idle_bytes, idle_blocks;
static pthread_key_t at_thread_exit;

static block *remove_idle(block **link) {
    block *found = *link;
    *link = found->next;
    idle_bytes -= found->bytes;
    idle_blocks--;
    return found;
}

static void drop_idle(void *unused) {
    (void)unused;
    while (idle) free(remove_idle(&idle));
}

static void make_key(void) {
    pthread_key_create(&at_thread_exit, drop_idle);
}

void *loopwright_take(size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    bytes = (bytes / ALIGNMENT + 1) * ALIGNMENT;
    block **link = &idle;
    while (*link && ((*link)->bytes < bytes || (*link)->bytes > 2 * bytes)) link = &(*link)->next;
    block *taken = *link ? remove_idle(link) : NULL;
    if (!taken) {
        if (!(taken = aligned_alloc(ALIGNMENT, ALIGNMENT + bytes))) return NULL;
        taken->bytes = bytes;
        pthread_once(&once, make_key);
        pthread_setspecific(at_thread_exit, &once);
    }
    taken->next = live;
    live = taken;
    return (char *)taken + ALIGNMENT;
}

static void retire(block **link) {
    block *done = *link;
    *link = done->next;
    done->next = idle;
    idle = done;
    idle_bytes += done->bytes;
    if (++idle_blocks > IDLE_BLOCKS || idle_bytes > IDLE_BYTES) drop_idle(NULL);
}

void *loopwright_mark(void) {
    return live;
}

void loopwright_release(void *mark) {
    while (live != mark) retire(&live);
}

void *loopwright_allocate(loopwright_run *run, uint32_t name, uint64_t elements, uint32_t element_bytes) {
    void *start = elements <= INT32_MAX ? loopwright_take(elements * element_bytes) : NULL;
    if (!start) {
        loopwright_fail(run, elements <= INT32_MAX ? LOOPWRIGHT_NO_MEMORY : LOOPWRIGHT_TOO_LARGE,
                        "there is no room for `%s`; compute it in smaller pieces", run->messages[name][0]);
    }
    return start;
}

void loopwright_free(void *start) {
    block **link = &live;
    while ((char *)*link + ALIGNMENT != start) link = &(*link)->next;
    retire(link);
}
