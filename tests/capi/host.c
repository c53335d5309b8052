/* A plain C host that checks what the library promises. It uses only the header of 0.2.0, and must stay so.
 * Usage: host FRAMES.nv12 WIDTH HEIGHT FRAME_RATE X Y SIZE */
#define _GNU_SOURCE
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <rppg_edge.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

enum { THREADS = 3, PADDING = 64 };
static unsigned char* video;
static int width, height, frame_count;
static double rate_hz;
static rppg_box box;

typedef struct {
  rppg_monitor* monitor;
  int64_t box_id; /* 0 for no boxes */
  int first, end;
  double rate_sum_bpm, last_bpm;
  size_t beats, samples;
} job;

/* Each frame lies in read-only memory of its own, with padded rows, which is gone as soon as the push returns. */
static void* play(void* argument) {
  job* work = argument;
  const size_t stride = width + PADDING, rows = height * 3 / 2;
  if (!work->monitor) {
    rppg_options options; /* which need not be zeroed, if each field is set */
    memset(&options, 0xAB, sizeof options);
    options.model = options.backend = NULL, options.detector = work->box_id ? "none" : NULL, options.max_faces = 0;
    CHECK(rppg_monitor_create(&options, &work->monitor) == RPPG_OK);
  }
  for (int index = work->first; index < work->end; ++index) {
    unsigned char* pixels = mmap(NULL, rows * stride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t row = 0; row < rows; ++row) memcpy(pixels + row * stride, video + (index * rows + row) * width, width);
    mprotect(pixels, rows * stride, PROT_READ);
    rppg_frame frame = {"nv12", width, height, {pixels, pixels + height * stride}, {stride, stride}};
    frame.time_s = index / rate_hz;
    if (work->box_id) frame.boxes = &box, frame.box_ids = &work->box_id, frame.box_count = 1;
    rppg_readings readings;
    CHECK(rppg_monitor_push(work->monitor, &frame, &readings) == RPPG_OK);
    munmap(pixels, rows * stride);
    for (const rppg_reading* reading = readings.items; reading < readings.items + readings.count; ++reading) {
      CHECK(reading->has_box_id == (work->box_id != 0) && reading->box_id == work->box_id);
      CHECK(*reading->guidance && fabs(reading->box.x - box.x) < 0.3 * box.width);
      CHECK(isnan(reading->vitals.heart_rate_bpm) == (strcmp(reading->vitals.status, "ok") != 0));
      if (isnan(reading->vitals.heart_rate_bpm)) continue;
      work->rate_sum_bpm += work->last_bpm = reading->vitals.heart_rate_bpm;
      work->beats += reading->beat_count;
      work->samples += reading->pulse_count;
      if (reading->pulse_count) CHECK(fabs(reading->pulse_times_s[reading->pulse_count - 1] - reading->time_s) < 1);
    }
  }
  return NULL;
}

static void* has_no_error(void* unused) {
  CHECK(!*rppg_last_error());
  return unused;
}

static void run(job* jobs, int count) {
  pthread_t threads[THREADS];
  for (int index = 0; index < count; ++index) pthread_create(&threads[index], NULL, play, &jobs[index]);
  for (int index = 0; index < count; ++index) pthread_join(threads[index], NULL);
}

static void check_refusals(rppg_monitor* monitor) {
  rppg_monitor* other = monitor;
  rppg_spot_check* check;
  REFUSED(rppg_monitor_create(&(rppg_options){.model = "missing-\xff.onnx"}, &other), RPPG_ERROR_MODEL, "missing-");
  CHECK(!other);
  REFUSED(rppg_monitor_create(&(rppg_options){.max_faces = -1}, &other), RPPG_ERROR_INPUT, "max_faces");
  REFUSED(rppg_spot_check_create(NULL, NAN, &check), RPPG_ERROR_INPUT, "duration_s");
  REFUSED(rppg_monitor_create(NULL, NULL), RPPG_ERROR_INPUT, "NULL");

  const rppg_frame good = {"nv12", width, height, {video, video + width * height}};
  rppg_readings readings;
  rppg_frame frame;
#define REFUSED_FRAME(change, cause) \
  frame = good, frame.change;        \
  REFUSED(rppg_monitor_push(monitor, &frame, &readings), RPPG_ERROR_INPUT, cause) CHECK(readings.count == 0)
  REFUSED_FRAME(pixel_format = NULL, "pixel format");
  REFUSED_FRAME(pixel_format = "hsv", "hsv");
  REFUSED_FRAME(pixel_format = "i420", "planes[2]");
  REFUSED_FRAME(width = -4, "-4");
  REFUSED_FRAME(height = 1 << 30, "8192");
  REFUSED_FRAME(strides[1] = width / 2, "strides[1]");
  REFUSED_FRAME(matrix = "bt2020", "bt2020");
  REFUSED_FRAME(time_s = NAN, "time_s");
  REFUSED_FRAME(box_count = 1, "boxes");
  REFUSED(rppg_monitor_push(monitor, NULL, &readings), RPPG_ERROR_INPUT, "frame");
  REFUSED(rppg_monitor_push(monitor, &good, NULL), RPPG_ERROR_INPUT, "readings");
  REFUSED(rppg_monitor_flush(NULL, &readings), RPPG_ERROR_INPUT, "handle");
  rppg_monitor_destroy(NULL);

  pthread_t thread;
  pthread_create(&thread, NULL, has_no_error, NULL);
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  CHECK(argc == 8);
  width = atoi(argv[2]), height = atoi(argv[3]), rate_hz = atof(argv[4]);
  box = (rppg_box){atof(argv[5]), atof(argv[6]), atof(argv[7]), atof(argv[7])};
  FILE* file = fopen(argv[1], "rb");
  video = malloc(1 << 26);
  frame_count = fread(video, width * height * 3 / 2, (1 << 26) / (width * height * 3 / 2), file);
  signal(SIGINT, SIG_DFL);
  signal(SIGPIPE, SIG_DFL);
  struct sigaction before[32], after;
  for (int number = 1; number < 32; ++number) sigaction(number, NULL, &before[number]);

  /* The threads race to start Python, and all end. One monitor then moves on to another thread, and to this one. */
  job jobs[THREADS] = {{.end = frame_count}, {.end = frame_count / 3}, {.end = frame_count, .box_id = 1ll << 40}};
  run(jobs, THREADS);
  check_refusals(jobs[1].monitor);
  jobs[1].first = jobs[1].end, jobs[1].end *= 2;
  run(&jobs[1], 1);
  jobs[1].first = jobs[1].end, jobs[1].end = frame_count;
  play(&jobs[1]);
  CHECK(jobs[0].rate_sum_bpm == jobs[1].rate_sum_bpm);

  for (int index = 0; index < THREADS; ++index) {
    printf("%.2f %zu %zu\n", jobs[index].last_bpm, jobs[index].beats, jobs[index].samples);
    rppg_monitor_destroy(jobs[index].monitor);
  }
  for (int number = 1; number < 32; ++number) {
    sigaction(number, NULL, &after);
    CHECK(after.sa_handler == before[number].sa_handler);
  }
  CHECK(strcmp(setlocale(LC_ALL, NULL), "C") == 0);
  return 0;
}
