/* Prints what each frame of the left or right half gives, for Python to compare with its own answers.
 * Usage: scene WIDTH HEIGHT FRAME_RATE REGION_X < FRAMES.nv12 */
#define _GNU_SOURCE
#include <rppg_edge.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

/* If one of these changes, compiled programs break. A new field takes its room from `reserved`. */
#if RPPG_ABI_VERSION == 1 && __SIZEOF_POINTER__ == 8
_Static_assert(sizeof(rppg_options) == 32 && sizeof(rppg_frame) == 240 && sizeof(rppg_vitals) == 200, "");
_Static_assert(sizeof(rppg_face) == 184 && sizeof(rppg_reading) == 448 && sizeof(rppg_readings) == 232, "");
_Static_assert(sizeof(rppg_guidance) == 64 && sizeof(rppg_spot_check_state) == 640, "");
#endif

static void print_reasons(const rppg_vitals* vitals) {
  printf("why %s,%s,%s\n", vitals->why_missing.respiration_bpm, vitals->why_missing.rmssd_ms,
         vitals->why_missing.sdnn_ms);
}

int main(int argc, char** argv) {
  CHECK(argc == 5 && strcmp(rppg_version(), RPPG_VERSION_STRING) == 0);
  printf("%d.%d.%d\n", RPPG_VERSION_MAJOR, RPPG_VERSION_MINOR, RPPG_VERSION_PATCH);
  static char room[1 << 16];
  stack_t signal_stack = {.ss_sp = room, .ss_size = sizeof room};
  sigaltstack(&signal_stack, NULL);

  rppg_monitor* monitor;
  rppg_spot_check* check;
  CHECK(rppg_monitor_create(NULL, &monitor) == RPPG_OK && rppg_spot_check_create(NULL, 7, &check) == RPPG_OK);
  CHECK(sigaltstack(NULL, &signal_stack) == 0 && signal_stack.ss_sp == room);
  const rppg_box region = {atof(argv[4]), 0, 0.5, 1};
  CHECK(rppg_monitor_set_region(monitor, region) == RPPG_OK && rppg_spot_check_set_region(check, region) == RPPG_OK);
  REFUSED(rppg_monitor_set_region(monitor, (rppg_box){0, 0, 640, 480}), RPPG_ERROR_INPUT, "shares");

  const int width = atoi(argv[1]), height = atoi(argv[2]);
  unsigned char* pixels = malloc(width * height * 3 / 2);
  rppg_frame frame = {"nv12", width, height, {pixels, pixels + width * height}};
  rppg_spot_check_state state;
  for (int index = 0; fread(pixels, width * height * 3 / 2, 1, stdin); ++index) {
    rppg_readings readings;
    frame.time_s = index / atof(argv[3]);
    CHECK(rppg_monitor_push(monitor, &frame, &readings) == RPPG_OK);
    CHECK(rppg_spot_check_push(check, &frame, &state) == RPPG_OK);
    CHECK(state.readings.face_count == readings.face_count && state.face_id == (state.has_face ? 0 : -1));
    printf("%s %s\n", readings.guidance.code, readings.guidance.text);
    for (const rppg_face* face = readings.faces; face < readings.faces + readings.face_count; ++face) {
      printf("face %d %.3f %.3f %.3f %.3f %d\n", (int)face->face_id, face->x_px, face->y_px, face->size_px,
             face->roll_rad, face->visible);
    }
    for (size_t item = 0; item < readings.count; ++item) print_reasons(&readings.items[item].vitals);
  }
  CHECK(rppg_spot_check_flush(check, &state) == RPPG_OK && state.has_result && !state.has_face);
  printf("%.2f %.2f %.2f %.2f\n", state.result.heart_rate_bpm, state.lowest_bpm, state.highest_bpm, state.trusted_s);
  print_reasons(&state.result);
  rppg_spot_check_destroy(check);
  rppg_monitor_destroy(monitor);
  return 0;
}
