// What the C and HIP test programs share. Each runs the case that its first argument names.
#pragma once

#include <dirent.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EQUAL(found, wanted) equal((double)(found), (double)(wanted), #found, __LINE__)
#define TRUE(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, 0)
#define CASE(name) if (strcmp(arguments[1], #name) == 0) return name(), puts("done"), 0

static inline void equal(double found, double wanted, const char *text, int line) {
  if (found == wanted) return;
  fflush(stdout);
  fprintf(stderr, "line %d: %s is %.17g, not %.17g\n", line, text, found, wanted);
  _exit(1);
}

static inline void *layer(const char *symbol) { return dlsym(dlopen(getenv("OPENCL_LAYERS"), RTLD_NOW), symbol); }
static inline int64_t counted(const char *name) { return ((int64_t(*)(const char *))layer("spvfault_count"))(name); }
static inline void set_faults(const char *faults) { ((void (*)(const char *))layer("spvfault_set"))(faults); }

static inline int open_descriptors(void) {
  int count = 0;
  DIR *folder = opendir("/proc/self/fd");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

// The file's bytes, ending right before a page that cannot be read. `size` is optional.
static inline char *read_guarded(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  TRUE(file);
  fseek(file, 0, SEEK_END);
  size_t length = ftell(file), page = getpagesize(), room = (length / page + 1) * page;
  char *start = (char *)mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  OK(mprotect(start + room, page, PROT_NONE));
  rewind(file);
  EQUAL(fread(start + room - length, 1, length, file), length);
  fclose(file);
  if (size) *size = length;
  return start + room - length;
}

static inline void *unreadable_page(void) { return mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

struct wrapper { uint32_t magic, version; const void *bundle, *unused; };
enum { WRAPPER_MAGIC = 0x48495046, KPACK_MAGIC = 0x4B504948 };
