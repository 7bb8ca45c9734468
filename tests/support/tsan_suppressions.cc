// The installed Abseil is not instrumented, so ThreadSanitizer sees a Status's reference count go up but never down,
// and takes the last owner's delete for a race. Nothing else is suppressed.
extern "C" __attribute__((visibility("default"))) const char* __tsan_default_suppressions() {
  return "race:absl::*Status::Unref\nrace:^Unref$";  // the second is its name when inlined
}
