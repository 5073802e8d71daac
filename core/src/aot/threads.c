/* Parallel loops. The thread that meets one starts on it, and helpers that last as long as the library join in. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "runtime.h"

enum { CLAIMS_PER_SHARE = 4, SPINS_BEFORE_SLEEP = 1000, STACK_BYTES = 64 << 20, MOST_THREADS = 1024 };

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
static atomic_int loops, chosen_threads;
static int cores, helpers;
static pthread_t helper_threads[MOST_THREADS];
static bool is_closed;

void loopwright_set_threads(int count) {
    chosen_threads = count;
}

static int wanted_threads(void) {
    int threads = is_closed ? 1 : chosen_threads;
    if (threads <= 0) threads = cores ? cores : (cores = loopwright_cores());
    return threads < MOST_THREADS ? threads : MOST_THREADS;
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
    if (!loopwright_enter_arena()) return NULL;
    pthread_mutex_lock(&lock);
    while (!is_closed) {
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
    pthread_mutex_unlock(&lock);
    loopwright_leave_arena();
    return NULL;
}

/* With fewer than were wanted, a loop only takes longer. */
static void start_helpers(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    /* Helpers inherit this mask, and so leave the host's signals to its own threads. Faults must still be handled. */
    sigset_t blocked, usual;
    sigfillset(&blocked);
    for (const int *fault = (const int[]){SIGBUS, SIGFPE, SIGILL, SIGSEGV, 0}; *fault; fault++) sigdelset(&blocked, *fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &usual);
    while (helpers + 1 < wanted_threads() &&
           !pthread_create(&helper_threads[helpers], &attributes, help, (void *)(intptr_t)(helpers + 1))) {
        helpers++;
    }
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    pthread_attr_destroy(&attributes);
}

static void announce(void) {
    posted++;
    pthread_cond_broadcast(&news);
}

bool loopwright_parallel_for(loopwright_run *run, task *body, const void *closure, int64_t begin, int64_t end) {
    loops++;
    pthread_mutex_lock(&lock);
    if (helpers + 1 < wanted_threads()) start_helpers();
    job own = {body, run, closure, begin, end, false, 0, jobs}, **link = &jobs;
    jobs = &own;
    announce();
    work(&own);
    while (*link != &own) link = &(*link)->outer;
    *link = own.outer;
    pthread_mutex_unlock(&lock);
    while (own.helpers > 0) sched_yield();
    loops--;
    return !own.failed;
}

/* A child has only the thread that forked. Whatever the others were doing, it starts afresh. */
static void after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&news, NULL);
    jobs = NULL;
    loops = cores = helpers = 0;
}

__attribute__((constructor(102))) static void at_load(void) {
    pthread_atfork(NULL, NULL, after_fork);
}

/* Helpers must be gone before their code is. While a loop runs this is `exit` and not `dlclose`, and they may stay. */
__attribute__((destructor(102))) static void at_unload(void) {
    if (loops > 0) return;
    pthread_mutex_lock(&lock);
    is_closed = true;
    announce();
    pthread_mutex_unlock(&lock);
    for (int helper = 0; helper < helpers; helper++) pthread_join(helper_threads[helper], NULL);
}
