// Prints the nanoseconds of one cached eager op on small tensors, with the release of its result. benchmarks/eager.py
// builds and runs it.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ferry_eager.h"

enum { kCalls = 100000, kRounds = 9 };

static void Check(ferry_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ferry_status_message(status));
  abort();
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

// NAME ATTRIBUTES
int main(int argc, char** argv) {
  if (argc != 3) return 2;
  ferry_device* device = NULL;
  ferry_eager* eager = NULL;
  ferry_tensor* x = NULL;
  static float elements[16];
  Check(ferry_device_open("cpu", NULL, &device));
  Check(ferry_eager_create(device, NULL, &eager));
  Check(ferry_tensor_wrap(device, FERRY_TYPE_F32, (int64_t[]){4, 4}, 2, elements, sizeof elements, NULL, NULL, &x));

  const ferry_op op = {.name = argv[1], .attributes = argv[2]};
  double best = 1e30;
  for (int round = 0; round < kRounds; ++round) {
    const double start = Now();
    for (int call = 0; call < kCalls; ++call) {
      ferry_tensor* result = NULL;
      Check(ferry_eager_run(eager, &op, (ferry_tensor*[]){x, x}, 2, &result, 1));
      ferry_tensor_release(result);
    }
    const double each = (Now() - start) / kCalls;
    best = each < best ? each : best;
  }
  printf("%.0f\n", best);
  ferry_tensor_release(x);
  ferry_eager_release(eager);
  ferry_device_release(device);
  return 0;
}
