// The installed MLIR is not instrumented, so AddressSanitizer sees only half of what happens to the containers and
// arenas that it shares with Ferry. A file may ask for more memory than there is, which Ferry reports.

extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "detect_container_overflow=0:allow_user_poisoning=0:allocator_may_return_null=1:malloc_context_size=0";
}
