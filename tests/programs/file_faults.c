// Makes operations on the cache's files misbehave. FILE_FAULT is a kind and a count:
//   kill N       the process dies at its Nth such operation, halfway through a write
//   full N       the disk is full after N writes
//   shrink N     an entry is cut in half after N reads, once
//   no-locks 0   flock is not supported
//   read-only 0  no file can be opened for writing
//   stranger 0   the folder belongs to another user
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int is_kind(const char *kind) { return strncmp(getenv("FILE_FAULT"), kind, strlen(kind)) == 0; }

static int is_due(const char *kind) {
    static int operations;
    return is_kind(kind) && operations++ >= atoi(strchr(getenv("FILE_FAULT"), ' '));
}

static int is_ours(const char *path) { return strstr(path, "/cache/") && strstr(path, "spvload"); }

static int is_our_descriptor(int descriptor) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && is_ours(path);
}

static int fail(int cause) { return errno = cause, -1; }

ssize_t write(int descriptor, const void *bytes, size_t size) {
    if (is_our_descriptor(descriptor)) {
        if (is_due("kill")) REAL(write)(descriptor, bytes, size / 2), raise(SIGKILL);
        if (is_due("full")) return fail(ENOSPC);
    }
    return REAL(write)(descriptor, bytes, size);
}

ssize_t pread64(int descriptor, void *bytes, size_t size, off64_t offset) {
    static int has_shrunk;
    struct stat found;
    if (!has_shrunk && is_our_descriptor(descriptor) && is_due("shrink") && fstat(descriptor, &found) == 0) {
        char link[64];
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        has_shrunk = truncate(link, found.st_size / 2) == 0;
    }
    return REAL(pread64)(descriptor, bytes, size, offset);
}

int flock(int descriptor, int operation) {
    if (is_our_descriptor(descriptor)) {
        if (is_due("kill")) raise(SIGKILL);
        if (is_kind("no-locks")) return fail(ENOLCK);
    }
    return REAL(flock)(descriptor, operation);
}

int open64(const char *path, int flags, ...) {
    if (is_ours(path) && is_kind("read-only") && (flags & O_ACCMODE) != O_RDONLY) return fail(EROFS);
    return REAL(open64)(path, flags, 0644);
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *found) {
    int result = REAL(statx)(folder, path, flags, mask, found);
    if (result == 0 && is_kind("stranger") && S_ISDIR(found->stx_mode)) found->stx_uid = getuid() + 1;
    return result;
}
