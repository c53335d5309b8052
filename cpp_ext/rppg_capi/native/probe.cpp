// Starts the library as a host would, so that `rppg-edge build-c-api` installs none that cannot start.
#include <rppg_edge.h>

#include <cstdio>

int main() {
  rppg_monitor* monitor;
  if (rppg_monitor_create(nullptr, &monitor) != RPPG_OK) {
    std::puts(rppg_last_error());
    return 1;
  }
  rppg_monitor_destroy(monitor);
}
