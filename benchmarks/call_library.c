// Calls the library of model.h with no options. Reads its inputs from standard input and writes its outputs to standard
// output, as bytes. With --time, it also prints the median seconds of a call, as `ferry bench` finds them.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "model.h"

enum { kMinCalls = 5, kMaxCalls = 1 << 20 };

static void *inputs[MODEL_INPUT_COUNT + 1], *outputs[MODEL_OUTPUT_COUNT + 1];

// Like Ferry's runtime, it puts large arrays on huge pages, and at different places in them.
static void* Allocate(size_t bytes) {
  enum { kHugePage = 2 << 20, kOffsetStep = 8192 - 256 };
  static size_t serial;
  if (bytes < kHugePage / 2) return aligned_alloc(64, bytes / 64 * 64 + 64);
  const size_t offset = serial++ % 16 * kOffsetStep, whole = (offset + bytes) / kHugePage * kHugePage + kHugePage;
  char* block = aligned_alloc(kHugePage, whole);
  madvise(block, whole, MADV_HUGEPAGE);
  return block + offset;
}

static double Now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double Call(void) {
  const double start = Now();
  const int code = model_run((const void* const*)inputs, outputs, NULL);
  if (code == FERRY_RUN_OK) return Now() - start;
  fprintf(stderr, "error: %s\n", model_error(code));
  exit(code);
}

static int Compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double MedianSeconds(void) {
  static double times[kMaxCalls];
  for (double total = 0; total < 0.02;) total += Call();
  size_t calls = 0;
  for (double total = 0; calls < kMinCalls || (total < 0.4 && calls < kMaxCalls); ++calls)
    total += times[calls] = Call();
  qsort(times, calls, sizeof(double), Compare);
  return times[calls / 2];
}

int main(int argc, char** argv) {
  for (int i = 0; model_inputs[i].name; ++i) {
    inputs[i] = Allocate(model_inputs[i].bytes);
    if (fread(inputs[i], 1, model_inputs[i].bytes, stdin) != model_inputs[i].bytes) return EXIT_FAILURE;
  }
  for (int i = 0; model_outputs[i].name; ++i) outputs[i] = Allocate(model_outputs[i].bytes);
  Call();
  for (int i = 0; model_outputs[i].name; ++i) fwrite(outputs[i], 1, model_outputs[i].bytes, stdout);
  if (argc > 1 && strcmp(argv[1], "--time") == 0) fprintf(stderr, "%.9f\n", MedianSeconds());
  return EXIT_SUCCESS;
}
