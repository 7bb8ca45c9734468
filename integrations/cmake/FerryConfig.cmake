# find_package(Ferry) gives:
#   Ferry::ferry        the C API, with the compiler
#   Ferry::runtime      the same API without the compiler, for .ferry files
#   Ferry::ferry_cli    the `ferry` command
#   ferry_add_library   compiles a program to a library that needs none of these

get_filename_component(_ferry_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_ferry_import_library target file)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${_ferry_prefix}/lib/${file}"
    IMPORTED_SONAME "${file}"
    INTERFACE_INCLUDE_DIRECTORIES "${_ferry_prefix}/include")
endfunction()

if(NOT TARGET Ferry::ferry)
  _ferry_import_library(Ferry::ferry libferry.so)
  _ferry_import_library(Ferry::runtime libferry_runtime.so)
  add_executable(Ferry::ferry_cli IMPORTED)
  set_target_properties(Ferry::ferry_cli PROPERTIES IMPORTED_LOCATION "${_ferry_prefix}/bin/ferry")
endif()
unset(_ferry_prefix)

include("${CMAKE_CURRENT_LIST_DIR}/FerryLibrary.cmake")
