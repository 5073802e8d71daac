/* Counts the cores that this process may use, as Rust's `available_parallelism` does for the JIT. */
#define _GNU_SOURCE
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime.h"

/* Reads up to two numbers. A quota of "max" is none, and leaves them as they are. */
static void read_numbers(const char *folder, const char *name, long *first, long *second) {
    char path[2 * PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return;
    if (fscanf(file, "%ld", first) == 1 && second && fscanf(file, "%ld", second) != 1) *second = 0;
    fclose(file);
}

/* Lowers `cores` to the quota of a group, and of each above it that the mount shows. */
static long within_quotas(long cores, const char *mount, const char *group) {
    char folder[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    for (char *end = strchr(folder, 0); end; end = strrchr(folder + strlen(mount), '/')) {
        long quota = 0, period = 0;
        *end = 0;
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
        if (quota > 0 && period > 0 && quota / period < cores) cores = quota / period;
    }
    return cores;
}

static bool lists_cpu(char *names) {
    for (char *name; (name = strsep(&names, ",\n"));) {
        if (!strcmp(name, "cpu")) return true;
    }
    return false;
}

/* Looks for `group` in the mounts of cgroup v2, or in those of v1 that have the CPU controller. */
static long within_group(long cores, const char *group, bool is_v2) {
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    for (size_t size = 0; mounts && getline(&line, &size, mounts) > 0;) {
        char root[PATH_MAX], mount[PATH_MAX], type[16], options[256], *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %*s %4095s %4095s", root, mount) != 2) continue;
        if (sscanf(tail, " - %15s %*s %255s", type, options) != 2) continue;
        if (is_v2 ? strcmp(type, "cgroup2") : strcmp(type, "cgroup") || !lists_cpu(options)) continue;
        /* A container may see just its own part of the hierarchy. */
        size_t hidden = strcmp(root, "/") ? strlen(root) : 0;
        if (!strncmp(group, root, hidden) && strchr("/", group[hidden])) cores = within_quotas(cores, mount, group + hidden);
    }
    free(line);
    if (mounts) fclose(mounts);
    return cores;
}

int loopwright_cores(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char *line = NULL;
    /* Each line is `id:controllers:group`, and that of v2 names no controllers. */
    for (size_t size = 0; groups && getline(&line, &size, groups) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        bool is_v2 = group && !*controllers;
        if (is_v2 || (group && lists_cpu(controllers))) cores = within_group(cores, group, is_v2);
    }
    free(line);
    if (groups) fclose(groups);
    return cores > 1 ? cores : 1;
}
