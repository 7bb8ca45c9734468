{
  global: ferry_*;
  local: *;
};
