/* Heap memory for intermediate results. An arena keeps what is freed for the next tile or run.
 *
 * Arenas belong to the library and not to the host's threads, so that unloading it leaves nothing behind. */
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

enum { ALIGNMENT = 64, IDLE_BLOCKS = 256, IDLE_BYTES = 1 << 30 };

/* It takes the first cache line of its memory. */
typedef struct block {
    struct block *next;
    size_t bytes;
} block;

typedef struct arena {
    block *live, *idle; /* Newest first. */
    size_t idle_bytes, idle_blocks;
    struct arena *next;
} arena;

static _Thread_local arena *own;

/* It guards the arenas that no thread holds. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static arena *spare;

static block *remove_idle(arena *from, block **link) {
    block *found = *link;
    *link = found->next;
    from->idle_bytes -= found->bytes;
    from->idle_blocks--;
    return found;
}

static void drop_idle(arena *from) {
    while (from->idle) free(remove_idle(from, &from->idle));
}

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor(101))) static void at_load(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

/* This comes after the helpers have stopped. If the lock is held, the process is ending in the midst of a call. */
__attribute__((destructor(101))) static void at_unload(void) {
    if (pthread_mutex_trylock(&lock)) return;
    for (arena *it; (it = spare); free(it)) {
        spare = it->next;
        drop_idle(it);
    }
    drop_lock();
}

bool loopwright_enter_arena(void) {
    take_lock();
    if ((own = spare)) spare = own->next;
    drop_lock();
    return own || (own = calloc(1, sizeof *own));
}

void loopwright_leave_arena(void) {
    loopwright_release(NULL);
    take_lock();
    own->next = spare;
    spare = own;
    drop_lock();
}

void *loopwright_take(size_t bytes) {
    bytes = (bytes / ALIGNMENT + 1) * ALIGNMENT;
    block **link = &own->idle;
    while (*link && ((*link)->bytes < bytes || (*link)->bytes > 2 * bytes)) link = &(*link)->next;
    block *taken = *link ? remove_idle(own, link) : NULL;
    if (!taken) {
        if (!(taken = aligned_alloc(ALIGNMENT, ALIGNMENT + bytes))) return NULL;
        taken->bytes = bytes;
    }
    taken->next = own->live;
    own->live = taken;
    return (char *)taken + ALIGNMENT;
}

static void retire(block **link) {
    block *done = *link;
    *link = done->next;
    done->next = own->idle;
    own->idle = done;
    own->idle_bytes += done->bytes;
    if (++own->idle_blocks > IDLE_BLOCKS || own->idle_bytes > IDLE_BYTES) drop_idle(own);
}

void *loopwright_mark(void) {
    return own->live;
}

void loopwright_release(void *mark) {
    while (own->live != mark) retire(&own->live);
}

void *loopwright_allocate(loopwright_run *run, uint32_t name, uint64_t elements, uint32_t element_bytes) {
    void *start = elements <= INT32_MAX ? loopwright_take(elements * element_bytes) : NULL;
    if (!start) {
        loopwright_fail(run, elements <= INT32_MAX ? LOOPWRIGHT_NO_MEMORY : LOOPWRIGHT_TOO_LARGE,
                        "there is no room for `%s`; compute it in smaller pieces", run->messages[name][0]);
    }
    return start;
}

/* A library's caller binds nothing, so nothing is kept from one call to the next. */
void *loopwright_keep(loopwright_run *run, uint32_t name, uint64_t elements, uint32_t element_bytes) {
    return loopwright_allocate(run, name, elements, element_bytes);
}

bool loopwright_is_kept(loopwright_run *run) {
    (void)run;
    return false;
}

void loopwright_free(void *start) {
    block **link = &own->live;
    while ((char *)*link + ALIGNMENT != start) link = &(*link)->next;
    retire(link);
}
