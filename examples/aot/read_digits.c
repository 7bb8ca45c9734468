// Calls a convolutional network that was trained and exported with JAX. Its weights are in the library.
//
//   ferry compile examples/aot/digit.mlir -o libdigit.a
//   cc -I. examples/aot/read_digits.c libdigit.a -lm -pthread -o read_digits
//   ./read_digits < examples/digits/images.txt

#include <stdio.h>
#include <string.h>

#include "digit.h"

enum { kSize = 12, kMaxWidth = 1024 };

static float Ink(char shade) {
  static const char kShades[] = ".+#";
  const char* found = shade ? strchr(kShades, shade) : NULL;
  return found ? 0.5f + 0.225f * (float)(found - kShades) : 0.05f;
}

int main(void) {
  static char lines[kSize][kMaxWidth + kSize];
  size_t width = 0;
  for (int row = 0; row < kSize && fgets(lines[row], kMaxWidth, stdin); ++row) {
    const size_t length = strcspn(lines[row], "\r\n");
    if (length > width) width = length;
  }

  // With these options a call allocates nothing and starts no thread. NULL would use all the CPUs.
  static char scratch[DIGIT_SCRATCH_BYTES(1)];
  const ferry_run_options options = {.scratch = scratch, .scratch_bytes = sizeof(scratch), .threads = 1};

  for (size_t left = 0; left < width; left += kSize) {
    float image[DIGIT_INPUT_IMAGE_ELEMENTS], confidence;
    int32_t digit;
    for (int i = 0; i < DIGIT_INPUT_IMAGE_ELEMENTS; ++i) image[i] = Ink(lines[i / kSize][left + i % kSize]);

    const void* inputs[] = {[DIGIT_INPUT_IMAGE] = image};
    void* outputs[] = {[DIGIT_OUTPUT_RESULT_CONFIDENCE] = &confidence, [DIGIT_OUTPUT_RESULT_DIGIT] = &digit};
    const int code = digit_run(inputs, outputs, &options);
    if (code != FERRY_RUN_OK) {
      fprintf(stderr, "error: %s\n", digit_error(code));
      return 1;
    }
    printf("%d (%.0f%%)\n", digit, 100 * confidence);
  }
  return 0;
}
