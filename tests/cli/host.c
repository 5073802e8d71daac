/* Loads the shared library that library.rs compiles, and treats it as real programs do. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "p.h"

enum { W = 4096, H = 32, THREADS = 3 };
static uint8_t black[H][W];
static __typeof__(lw_p) *blur;
static pthread_barrier_t barrier;

static void *load(void) {
    void *library = dlopen("lib/libp.so", RTLD_NOW);
    assert(library);
    blur = dlsym(library, "lw_p");
    ((__typeof__(loopwright_set_threads) *)dlsym(library, "loopwright_set_threads"))(THREADS);
    return library;
}

static void call(void) {
    uint8_t result[H][W];
    loopwright_buffer in = {black, LOOPWRIGHT_U8, 2, {{0, W, 1}, {0, H, W}}}, out = in;
    out.data = memset(result, 0, sizeof result);
    assert(blur(&in, 7, &out) == LOOPWRIGHT_OK);
    for (int y = 0; y < H; y++) assert(result[y][0] == 7 && result[y][W - 1] == 7);
}

static int count_threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void *call_and_outlive(void *unused) {
    call();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void *call_for_ever(void *unused) {
    for (;;) call();
    return unused;
}

/* No thread, no code and no memory stays, even that of a caller that lives on. */
static void unload(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    for (int round = 0; round < 50; round++) {
        pthread_t caller;
        void *library = load();
        pthread_create(&caller, NULL, call_and_outlive, NULL);
        call();
        pthread_barrier_wait(&barrier);
        assert(dlclose(library) == 0 && !dlopen("lib/libp.so", RTLD_NOW | RTLD_NOLOAD));
        pthread_barrier_wait(&barrier);
        pthread_join(caller, NULL);
        /* The kernel lists a thread for a moment after it was joined. */
        while (count_threads() > 1) usleep(100);
    }
    assert(mallinfo2().uordblks + mallinfo2().hblkhd < 1 << 20);
    if (fork() == 0) _exit(0);
}

/* Each child finds the library in the midst of another thread's call. */
static void fork_children(void) {
    for (int round = 0, status; round < 300; round++) {
        if (fork() == 0) {
            alarm(60);
            call();
            exit(count_threads() != THREADS);
        }
        assert(wait(&status) > 0 && status == 0);
    }
}

int main(int count, char **words) {
    assert(count == 2);
    alarm(120);
    if (!strcmp(words[1], "unload")) return unload(), 0;
    load();
    pthread_create(&(pthread_t){0}, NULL, call_for_ever, NULL);
    call();
    if (!strcmp(words[1], "fork")) fork_children();
}
