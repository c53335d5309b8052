/* Heart rate from a face, one frame at a time: the C API of rppg-edge. See docs/c-api.md.
 *
 * Any thread may call any function. Calls on one handle take turns, and each ends the life of the arrays that the one
 * before it returned. Strings in readings and states last as long as the process. A number that is not known is NaN.
 *
 * A later release takes its new fields from each struct's `reserved` space, so no size or offset changes while
 * RPPG_ABI_VERSION stays the same. Never read or set that space.
 */
#ifndef RPPG_EDGE_H_
#define RPPG_EDGE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The release that this header belongs to. `rppg-edge build-c-api` fills these in. */
#define RPPG_VERSION_MAJOR @PROJECT_VERSION_MAJOR@
#define RPPG_VERSION_MINOR @PROJECT_VERSION_MINOR@
#define RPPG_VERSION_PATCH @PROJECT_VERSION_PATCH@
#define RPPG_VERSION_STRING "@PROJECT_VERSION@"
/* The number in the library's SONAME. */
#define RPPG_ABI_VERSION @RPPG_ABI_VERSION@

#define RPPG_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rppg_monitor rppg_monitor;
typedef struct rppg_spot_check rppg_spot_check;

typedef enum rppg_error {
  RPPG_OK = 0,
  RPPG_ERROR_INPUT = 1,   /* a bad frame, time, box or option; the handle is unchanged */
  RPPG_ERROR_MODEL = 2,   /* a missing, damaged or foreign model */
  RPPG_ERROR_BACKEND = 3, /* Python, a package, a backend or a detector cannot run here */
  RPPG_ERROR_INTERNAL = 4
} rppg_error;

/* A field that is zero takes the default. Further options are set by functions, such as rppg_monitor_set_region. */
typedef struct rppg_options {
  const char* model;    /* a shipped model's name, or an exported file */
  const char* backend;  /* such as "onnx-cpu" or "tensorrt" */
  const char* detector; /* a name or a file; "none" loads no detector, for frames that bring their boxes */
  int max_faces;
} rppg_options;

/* From the top left corner: in pixels for a face, and in shares of the frame, 0 to 1, for a region. */
typedef struct rppg_box {
  double x, y, width, height;
} rppg_box;

/* Start from a zeroed struct. The pixels are read where they lie, during the call only, and never written. */
typedef struct rppg_frame {
  /* bgr, rgb, bgra, rgba, nv12, nv21, i420, yuyv, uyvy, gray, gray10, gray12, gray14 or gray16 */
  const char* pixel_format;
  int width, height;
  const void* planes[3];  /* the top row of each: two for nv12 and nv21, three for i420, otherwise one */
  ptrdiff_t strides[3];   /* bytes from one row to the next; negative for bottom up, 0 for no padding */
  const char* matrix;     /* of YUV: "bt601", which is the default, or "bt709" */
  bool full_range;        /* of YUV */
  double time_s;          /* of capture, on any clock */
  const rppg_box* boxes;  /* if not NULL, these faces replace the detector for this frame */
  const int64_t* box_ids; /* if not NULL, your tracker's id for each box */
  size_t box_count;
  uint64_t reserved[16];
} rppg_frame;

typedef struct rppg_vitals {
  const char* status; /* "ok", or why there is no heart rate */
  double heart_rate_bpm, confidence, respiration_bpm, rmssd_ms, sdnn_ms;
  /* For a vital that is NaN beside a heart rate: "too_short" or "signal_unclear". Otherwise "". */
  struct {
    const char *respiration_bpm, *rmssd_ms, *sdnn_ms;
  } why_missing;
  uint64_t reserved[16];
} rppg_vitals;

typedef struct rppg_guidance {
  const char* code; /* names the text, for translation */
  const char* status;
  const char* text;   /* for the person */
  const char* advice; /* for the integrator; often empty */
  uint64_t reserved[4];
} rppg_guidance;

/* A square from mid-forehead to chin. */
typedef struct rppg_face {
  int64_t face_id;
  double x_px, y_px; /* of the centre */
  double size_px;
  double roll_rad; /* clockwise on screen */
  bool visible;    /* false while the face is covered; the square is then where it was last seen */
  bool has_box_id;
  int64_t box_id;
  uint64_t reserved[16];
} rppg_face;

typedef struct rppg_reading {
  int64_t face_id;
  double time_s;
  rppg_vitals vitals;
  const char* guidance; /* for the person */
  const char* advice;   /* for the integrator; often empty */
  rppg_box box;
  bool has_box_id;
  int64_t box_id;
  /* Trusted samples and beats that no earlier reading of this face has carried. */
  const double* pulse;
  const double* pulse_times_s;
  size_t pulse_count;
  const double* beat_times_s;
  size_t beat_count;
  uint64_t reserved[16];
} rppg_reading;

/* All that one frame gave. */
typedef struct rppg_readings {
  const rppg_reading* items;
  size_t count;
  size_t left_out_count; /* of a monitor: faces in view that get no reading, because max_faces others do */
  const rppg_face* faces;
  size_t face_count;
  rppg_guidance guidance; /* for the nearest person, or why nobody is seen */
  uint64_t reserved[16];
} rppg_readings;

typedef struct rppg_spot_check_state {
  double progress; /* 0 to 1 */
  const char* status;
  const char* guidance;
  const char* advice;
  const char* code; /* names the guidance, for translation */
  bool has_face;    /* whether the person is still followed */
  bool has_result;  /* until rppg_spot_check_reset, or until someone else takes its owner's place */
  rppg_vitals result;
  rppg_readings readings;
  int64_t face_id;                /* of the person, if has_face; otherwise -1 */
  double lowest_bpm, highest_bpm; /* of the readings behind the result */
  double trusted_s;               /* how much video the result rests on */
  uint64_t reserved[16];
} rppg_spot_check_state;

/* The cause and remedy of this thread's latest failure, or "". Valid until its next failure. */
RPPG_API const char* rppg_last_error(void);
/* The library's release, which may be later than RPPG_VERSION_STRING. */
RPPG_API const char* rppg_version(void);

/* `options` may be NULL. The first create of a process starts Python. On failure `*monitor` is NULL. */
RPPG_API rppg_error rppg_monitor_create(const rppg_options* options, rppg_monitor** monitor);
/* Measures only faces centred in the region. The monitor is made anew, and its face ids start again. */
RPPG_API rppg_error rppg_monitor_set_region(rppg_monitor* monitor, rppg_box region);
/* Gives the frame's faces and guidance, and the readings that became due: one per face per second, so mostly none. */
RPPG_API rppg_error rppg_monitor_push(rppg_monitor* monitor, const rppg_frame* frame, rppg_readings* readings);
/* Ends a source: gives each face's last reading, and starts afresh. */
RPPG_API rppg_error rppg_monitor_flush(rppg_monitor* monitor, rppg_readings* readings);
/* Accepts NULL. No other call on the handle may be under way. */
RPPG_API void rppg_monitor_destroy(rppg_monitor* monitor);

RPPG_API rppg_error rppg_spot_check_create(const rppg_options* options, double duration_s, rppg_spot_check** check);
/* As rppg_monitor_set_region. It forgets the result too. */
RPPG_API rppg_error rppg_spot_check_set_region(rppg_spot_check* check, rppg_box region);
RPPG_API rppg_error rppg_spot_check_push(rppg_spot_check* check, const rppg_frame* frame, rppg_spot_check_state* state);
/* Ends a source. The state has a result if the check was complete; an unfinished one is given up. */
RPPG_API rppg_error rppg_spot_check_flush(rppg_spot_check* check, rppg_spot_check_state* state);
/* Forgets the result and the person. */
RPPG_API rppg_error rppg_spot_check_reset(rppg_spot_check* check);
RPPG_API void rppg_spot_check_destroy(rppg_spot_check* check);

#ifdef __cplusplus
}
#endif

#endif /* RPPG_EDGE_H_ */
