cmake_minimum_required(VERSION 3.16)
project(Mini C)

option(MINI_WERROR "Treat warnings as errors" OFF)
option(MINI_OFFLOAD "Build the offload runtime" OFF)

set(CMAKE_C_STANDARD 99)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(MINI_WERROR)
  add_compile_options(-Werror)
endif()

add_executable(minicc driver/minicc.c)
target_compile_definitions(minicc PRIVATE HOST_CC="${CMAKE_C_COMPILER}")
install(TARGETS minicc)

find_program(LIT lit)
configure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)
add_custom_target(check-all COMMAND ${LIT} -v test DEPENDS minicc USES_TERMINAL)

if(MINI_OFFLOAD)
  add_executable(mini-sum offload/sum.c)
  add_dependencies(check-all mini-sum)
endif()
