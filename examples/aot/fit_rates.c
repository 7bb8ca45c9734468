// Fits the four rates of a predator and its prey to a census. misfit.mlir only solves the equations and measures the
// error; --gradient adds the derivative, and the program links with libc alone.
//
//   ferry compile examples/aot/misfit.mlir --gradient rates -o libmisfit.a
//   cc -I. examples/aot/fit_rates.c libmisfit.a -o fit_rates && ./fit_rates

#include <stdio.h>

#include "misfit.h"

enum { kRates = 4, kSteps = 20000 };

int main(void) {
  const float kStep = 5e-5f, kMomentum = 0.95f;
  float rates[kRates] = {0.8f, 0.5f, 0.4f, 0.6f}, speed[kRates] = {0}, misfit = 0, gradient[kRates];
  const void* inputs[] = {[MISFIT_INPUT_RATES] = rates};
  void* outputs[] = {&misfit, gradient};

  for (int step = 0; step < kSteps; ++step) {
    if (misfit_run(inputs, outputs, NULL) != 0) return 1;
    if (step == 0) printf("The misfit is %.1f at first.\n", misfit);
    for (int i = 0; i < kRates; ++i) {
      speed[i] = kMomentum * speed[i] - kStep * gradient[i];
      rates[i] += speed[i];
    }
  }
  printf("It is %.4f with the rates %.2f, %.2f, %.2f and %.2f.\n", misfit, rates[0], rates[1], rates[2], rates[3]);
  return 0;
}
