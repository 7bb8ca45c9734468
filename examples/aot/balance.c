// Hosts a controller that never returns: it receives a pendulum's angle and sends a torque, again and again, and keeps
// its state to itself. The host simulates the pendulum, and cancels the run after three seconds of that.
//
//   ferry compile examples/aot/controller.mlir -o libcontroller.a
//   cc -I. examples/aot/balance.c libcontroller.a -lm -pthread -o balance && ./balance

#include <math.h>
#include <stdio.h>

#include "controller.h"

enum { kStepsPerSecond = 1000, kSteps = 3 * kStepsPerSecond };

typedef struct {
  float angle, speed;  // From upright, in radians
  int steps;
  int32_t done;
} Pendulum;

static int MeasureAngle(void* user_data, const ferry_run_transfer* transfer) {
  const Pendulum* pendulum = user_data;
  *(float*)transfer->values[0] = pendulum->angle;
  return 0;
}

static int ApplyTorque(void* user_data, const ferry_run_transfer* transfer) {
  const float kGravity = 9.81f, kWind = 1.5f;
  Pendulum* pendulum = user_data;
  const float torque = *(const float*)transfer->values[0];
  if (pendulum->steps % (kStepsPerSecond / 2) == 0) {
    printf("%.1f s: angle %+.3f, torque %+.2f\n", (double)pendulum->steps / kStepsPerSecond, pendulum->angle, torque);
  }
  pendulum->speed += (kGravity * sinf(pendulum->angle) + kWind + torque) / kStepsPerSecond;
  pendulum->angle += pendulum->speed / kStepsPerSecond;
  pendulum->done = ++pendulum->steps == kSteps;
  return 0;
}

int main(void) {
  Pendulum pendulum = {.angle = 0.5f};
  const ferry_run_channel channels[] = {
      {.name = "angle", .on_recv = MeasureAngle, .user_data = &pendulum},
      {.name = "torque", .on_send = ApplyTorque, .user_data = &pendulum},
  };
  const ferry_run_options options = {.threads = 1, .channels = channels, .channel_count = 2, .cancel = &pendulum.done};

  const float period = 1.0f / kStepsPerSecond;
  const void* inputs[] = {[CONTROLLER_INPUT_PERIOD] = &period};
  const int code = controller_run(inputs, NULL, &options);
  if (code != FERRY_RUN_CANCELLED) {
    fprintf(stderr, "error: %s\n", controller_error(code));
    return 1;
  }
  printf("The pendulum %s.\n", fabsf(pendulum.angle) < 0.01f ? "stands" : "fell");
  return 0;
}
