# After ./dev install PREFIX:
#
#   cmake -S examples/aot -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build

cmake_minimum_required(VERSION 3.20)
project(ferry_aot_examples C)
find_package(Ferry REQUIRED)

ferry_add_library(digit PROGRAM digit.mlir)
add_executable(read_digits read_digits.c)
target_link_libraries(read_digits PRIVATE digit)

ferry_add_library(controller PROGRAM controller.mlir SHARED)
add_executable(balance balance.c)
target_link_libraries(balance PRIVATE controller m)

ferry_add_library(misfit PROGRAM misfit.mlir GRADIENT rates)
add_executable(fit_rates fit_rates.c)
target_link_libraries(fit_rates PRIVATE misfit)
