# A project that uses an installed Ferry:
#
#   ./dev install /tmp/ferry
#   cmake -S examples/host -B /tmp/host -DCMAKE_PREFIX_PATH=/tmp/ferry && cmake --build /tmp/host
#   cd /tmp/host && ./train step.ferry && ./embed && ./classify

cmake_minimum_required(VERSION 3.16)
project(host C CXX)
find_package(Ferry REQUIRED)

# Compiled now, so that `train` needs no compiler when it runs.
add_custom_command(
  OUTPUT step.ferry
  COMMAND Ferry::ferry_cli compile "${CMAKE_CURRENT_SOURCE_DIR}/step.mlir" -o step.ferry
  DEPENDS step.mlir
  VERBATIM)
add_executable(train train.c step.ferry)
target_link_libraries(train PRIVATE Ferry::runtime)

add_executable(embed embed.cc)
target_compile_features(embed PRIVATE cxx_std_17)
target_link_libraries(embed PRIVATE Ferry::ferry)

add_executable(classify classify.cc)
target_compile_features(classify PRIVATE cxx_std_17)
target_link_libraries(classify PRIVATE Ferry::ferry)
