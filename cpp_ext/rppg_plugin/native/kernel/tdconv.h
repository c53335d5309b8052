/* The kernel's C interface: output = relu(conv3d(tokens, weights) + bias) + residual, with zero padding. */
#ifndef RPPG_TDCONV_H
#define RPPG_TDCONV_H

#include <cuda_runtime_api.h>
#include <stddef.h>
#include <stdint.h>

#define RPPG_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  int32_t batch;
  int32_t frames, rows, columns;     /* the token grid; at most 32 columns */
  int32_t in_channels, out_channels; /* multiples of 8 */
} RppgTdconvShape;

/* Device pointers, each aligned to 16 bytes. Neither output nor workspace may overlap another buffer. */
typedef struct {
  const void* tokens;   /* FP16 [batch, frames, rows, columns, in_channels] */
  const void* weights;  /* FP16, from rppg_plugin.weights.pack_weights */
  const float* bias;    /* [out_channels] */
  const void* residual; /* like output, or NULL */
  void* output;         /* FP16 [batch, frames, rows, columns, out_channels] */
  void* workspace;      /* scratch, or NULL; with less than is asked for, small jobs run slower */
  size_t workspace_bytes;
} RppgTdconvBuffers;

typedef enum {
  RPPG_TDCONV_FASTEST = 0,
  RPPG_TDCONV_PORTABLE = 1 /* on Hopper too, run the code that other GPUs run */
} RppgTdconvPath;

/* Functions that return text return NULL on success, and otherwise a static string with the cause. */

/* Whether the kernel takes this shape. Needs no GPU. */
RPPG_EXPORT const char* rppg_tdconv_check(const RppgTdconvShape* shape);

/* The length of the packed weights, in FP16 values. Needs no GPU. */
RPPG_EXPORT size_t rppg_tdconv_weight_count(const RppgTdconvShape* shape);

/* Enough workspace for any shape on the current device; 0 without one. */
RPPG_EXPORT size_t rppg_tdconv_workspace_bytes(void);

/* Queues the work on the current device. Never allocates or waits, so a CUDA graph can capture it. */
RPPG_EXPORT const char* rppg_tdconv(const RppgTdconvShape* shape, const RppgTdconvBuffers* buffers, RppgTdconvPath path,
                                    cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
