// scripts/with-panfrost preloads this into aarch64 programs under qemu, to fill two gaps in the emulation.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

// Mesa's stand-in for the GPU exports no fences. No work is ever pending there, so this one is signalled.
int drmSyncobjExportSyncFile(int device, unsigned fence, int *file) {
  (void)device, (void)fence;
  return (*file = eventfd(1, EFD_CLOEXEC)) < 0 ? -1 : 0;
}

// The kernel cannot start an aarch64 program, so each child is started through qemu. That sets the
// variable again for the emulated side.
__attribute__((constructor)) static void hide_from_qemu(void) { unsetenv("LD_PRELOAD"); }

enum { MOST_WORDS = 256 };

static char **through_qemu(char *line[MOST_WORDS], const char *program, char *const *words) {
  line[0] = getenv("EMULATOR"), line[1] = (char *)program;
  for (int i = 1; (line[i + 1] = words[i]); i++)
    if (i + 2 == MOST_WORDS) abort();
  return line;
}

int posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const *words, char *const *environment) {
  char *line[MOST_WORDS];
  return posix_spawn(child, getenv("EMULATOR"), actions, attributes, through_qemu(line, program, words), environment);
}

int execvp(const char *program, char *const *words) {
  char *line[MOST_WORDS];
  return execv(getenv("EMULATOR"), through_qemu(line, program, words));
}
