/* Parallel loops. The thread that meets one starts on it, and helpers that last as long as the process join in. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>

#include "runtime.h"

enum { CLAIMS_PER_SHARE = 4, SPINS_BEFORE_SLEEP = 1000, STACK_BYTES = 64 << 20 };

typedef bool task(loopwright_run *run, const void *closure, int64_t begin, int64_t end);

typedef struct job {
    task *body;
    loopwright_run *run;
    const void *closure;
    int64_t next, end;
    bool failed;
    atomic_int helpers;
    struct job *outer;
} job;

/* It guards the jobs, and all of these that are not atomic. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static job *jobs;
static atomic_uint posted;
static int threads, helpers;

void loopwright_set_threads(int count) {
    pthread_mutex_lock(&lock);
    threads = count;
    pthread_mutex_unlock(&lock);
}

static int wanted_threads(void) {
    cpu_set_t cores;
    if (threads <= 0) threads = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return threads;
}

static bool is_open(const job *it) {
    return it->next < it->end && !it->failed;
}

/* Claims long runs at first, for locality, and single iterations at the end, for balance. */
static void work(job *it) {
    while (is_open(it)) {
        int64_t begin = it->next, share = (it->end - begin) / (wanted_threads() * CLAIMS_PER_SHARE);
        int64_t end = it->next += share > 0 ? share : 1;
        pthread_mutex_unlock(&lock);
        void *mark = loopwright_mark();
        bool succeeded = it->body(it->run, it->closure, begin, end);
        loopwright_release(mark);
        pthread_mutex_lock(&lock);
        it->failed |= !succeeded;
    }
}

static void *help(void *number) {
    pthread_mutex_lock(&lock);
    for (;;) {
        job *it = (intptr_t)number < wanted_threads() ? jobs : NULL;
        while (it && !is_open(it)) it = it->outer;
        if (it) {
            it->helpers++;
            work(it);
            it->helpers--;
            continue;
        }
        /* The next loop often comes sooner than a sleeping thread wakes. */
        unsigned seen = posted;
        pthread_mutex_unlock(&lock);
        for (int spins = 0; spins < SPINS_BEFORE_SLEEP && posted == seen; spins++) sched_yield();
        pthread_mutex_lock(&lock);
        while (posted == seen) pthread_cond_wait(&news, &lock);
    }
    return NULL;
}

/* With fewer than were wanted, a loop only takes longer. */
static void start_helpers(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    while (helpers + 1 < wanted_threads() && !pthread_create(&thread, &attributes, help, (void *)(intptr_t)(helpers + 1))) {
        helpers++;
    }
    pthread_attr_destroy(&attributes);
}

bool loopwright_parallel_for(loopwright_run *run, task *body, const void *closure, int64_t begin, int64_t end) {
    pthread_mutex_lock(&lock);
    if (helpers + 1 < wanted_threads()) start_helpers();
    job own = {body, run, closure, begin, end, false, 0, jobs}, **link = &jobs;
    jobs = &own;
    posted++;
    pthread_cond_broadcast(&news);
    work(&own);
    while (*link != &own) link = &(*link)->outer;
    *link = own.outer;
    pthread_mutex_unlock(&lock);
    while (own.helpers > 0) sched_yield();
    return !own.failed;
}
