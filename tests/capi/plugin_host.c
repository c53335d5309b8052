/* Loads the library as a media framework loads a plugin: with its symbols kept local, and more than once. */
#include <dlfcn.h>
#include <rppg_edge.h>

int main(int argc, char** argv) {
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    __typeof__(&rppg_monitor_create) create = dlsym(library, "rppg_monitor_create");
    __typeof__(&rppg_monitor_destroy) destroy = dlsym(library, "rppg_monitor_destroy");
    rppg_monitor* monitor;
    if (create(NULL, &monitor) != RPPG_OK) return 1;
    destroy(monitor);
    dlclose(library);
  }
  return 0;
}
