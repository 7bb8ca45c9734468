# ferry_add_library(<name> PROGRAM <file> [STATIC | SHARED] [ENTRY <function>] [SHAPES <N=2x128>...]
#                   [TARGET <triple>] [CPU <name>] [GRADIENT <A,B>])
#
# Compiles a program at build time. What links to <name> can include <name>.h and call <name>_run. The library is static
# unless SHARED is given. The other options are those of `ferry compile`; when CMake cross-compiles, TARGET follows
# CMAKE_SYSTEM_PROCESSOR. The compiler is the executable target Ferry::ferry_cli.
function(ferry_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STATIC;SHARED" "PROGRAM;ENTRY;TARGET;CPU;GRADIENT" "SHAPES")
  if(NOT arg_PROGRAM OR arg_UNPARSED_ARGUMENTS OR (arg_STATIC AND arg_SHARED))
    message(FATAL_ERROR "usage: ferry_add_library(<name> PROGRAM <file> [STATIC | SHARED] [ENTRY <function>] "
                        "[SHAPES <N=2x128>...] [TARGET <triple>] [CPU <name>] [GRADIENT <A,B>])")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT arg_TARGET)
    set(arg_TARGET "${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.ferry")
  set(kind STATIC)
  set(library "${folder}/lib${name}.a")
  if(arg_SHARED)
    set(kind SHARED)
    set(library "${folder}/lib${name}.so")
  endif()
  set(options --name "${name}" --output "${library}")
  foreach(option entry target cpu gradient)
    string(TOUPPER "${option}" keyword)
    if(DEFINED arg_${keyword})
      list(APPEND options "--${option}" "${arg_${keyword}}")
    endif()
  endforeach()
  foreach(shape IN LISTS arg_SHAPES)
    list(APPEND options --shape "${shape}")
  endforeach()

  get_filename_component(program "${arg_PROGRAM}" ABSOLUTE)
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${library}" "${folder}/${name}.h"
    COMMAND "$<TARGET_FILE:Ferry::ferry_cli>" compile "${program}" ${options}
    DEPENDS "${program}" "$<TARGET_FILE:Ferry::ferry_cli>"
    COMMENT "Compiling ${arg_PROGRAM} with Ferry"
    VERBATIM)
  add_custom_target(${name}_compile ALL DEPENDS "${library}" "${folder}/${name}.h")

  add_library(${name} ${kind} IMPORTED GLOBAL)
  add_dependencies(${name} ${name}_compile)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${folder}")
  if(arg_SHARED)
    set_target_properties(${name} PROPERTIES IMPORTED_SONAME "lib${name}.so")
  else()
    set_target_properties(${name} PROPERTIES INTERFACE_LINK_LIBRARIES "m;pthread")
  endif()
endfunction()
