/* The process has jaxlib's LLVM too, so nothing else may be visible. */
{
  global:
    GetPjrtApi;
    Ferry*;
  local:
    *;
};
