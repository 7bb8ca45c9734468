// Fits a line from plain C: loads step.ferry, updates the weights in place, and listens to a channel.
//
//   train step.ferry [DEVICE]

#include <ferry.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ferry_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "error: %s\n", ferry_status_message(status));
  ferry_status_release(status);
  exit(1);
}

static ferry_tensor* upload(ferry_device* device, const ferry_tensor_info* info, const float* elements, size_t bytes) {
  ferry_tensor* tensor;
  check(ferry_tensor_create(device, FERRY_TYPE_F32, info->shape.dims, info->shape.rank, &tensor));
  check(ferry_tensor_write(tensor, elements, bytes));
  return tensor;
}

static ferry_status* note_loss(void* loss, const ferry_tensor* const* values, size_t count) {
  (void)count;
  return ferry_tensor_read(values[0], loss, sizeof(float));
}

int main(int argc, char** argv) {
  ferry_device* device;
  ferry_executable* step;
  check(ferry_device_open(argc > 2 ? argv[2] : "cpu", NULL, &device));
  check(ferry_load_file(device, argc > 1 ? argv[1] : "step.ferry", &step));

  float w[] = {0, 0}, loss = 0;
  const float x[] = {-1, 1, 0, 1, 1, 1, 2, 1}, y[] = {-1, 2, 5, 8};
  ferry_tensor* arguments[] = {upload(device, ferry_executable_parameter(step, 0), w, sizeof w),
                               upload(device, ferry_executable_parameter(step, 1), x, sizeof x),
                               upload(device, ferry_executable_parameter(step, 2), y, sizeof y)};
  for (int i = 0; i < 50; ++i) {
    ferry_execute_options options = {.struct_size = sizeof options, .donate = true};
    check(ferry_channels_create(step, &options.channels));
    check(ferry_channels_on_send(options.channels, "loss", note_loss, &loss));
    ferry_tensor* next;
    check(ferry_execute(step, arguments, 3, &next, 1, &options));
    ferry_channels_release(options.channels);
    ferry_tensor_release(arguments[0]);
    arguments[0] = next;
  }
  check(ferry_tensor_read(arguments[0], w, sizeof w));
  printf("y = %.3f x + %.3f, with loss %.3f\n", w[0], w[1], loss);

  for (int i = 0; i < 3; ++i) ferry_tensor_release(arguments[i]);
  ferry_executable_release(step);
  ferry_device_release(device);
  return 0;
}
