cmake_minimum_required(VERSION 3.18)
project(ort_treeop LANGUAGES CXX)

option(TREEOP_TESTS "Build the native tests" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

add_library(
  treeop_engine STATIC
  native/forest/attributes.cpp
  native/forest/draft.cpp
  native/forest/legacy_reader.cpp
  native/forest/v5_reader.cpp
  native/engine/aligned.cpp
  native/engine/conditions.cpp
  native/engine/digits.cpp
  native/engine/elementary.cpp
  native/engine/evaluator.cpp
  native/engine/instruction_set.cpp
  native/engine/lanes_plan.cpp
  native/engine/schedule.cpp
  native/engine/shapes.cpp
  native/engine/sliced_layout.cpp
  native/engine/sliced_plan.cpp
  native/engine/walker.cpp
  native/engine/walker_layout.cpp
  native/engine/weight_store.cpp
  native/engine/weights_arrange.cpp
  native/engine/isa_portable.cpp)
target_include_directories(treeop_engine PUBLIC native)
target_link_libraries(treeop_engine PUBLIC Threads::Threads)

if(NOT MSVC)
  # A fused multiply-add would make results depend on the instruction set. The other two flags
  # change no value, and let loops with selects and square roots vectorise.
  target_compile_options(treeop_engine PUBLIC -ffp-contract=off -fno-trapping-math -fno-math-errno
                                              -Wall -Wextra)
  if(CMAKE_OSX_ARCHITECTURES)
    set(processor "${CMAKE_OSX_ARCHITECTURES}")
  else()
    set(processor "${CMAKE_SYSTEM_PROCESSOR}")
  endif()
  if(processor MATCHES "^(x86_64|AMD64|amd64)$")
    # Listed from oldest to newest: of an inline function's copies, the linker keeps the first.
    set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    set(avx512_vbmi ${avx512} -mavx512vbmi)
    foreach(isa avx2 avx512 avx512_vbmi)
      target_sources(treeop_engine PRIVATE native/engine/isa_${isa}.cpp)
      set_source_files_properties(native/engine/isa_${isa}.cpp PROPERTIES COMPILE_OPTIONS "${${isa}}")
    endforeach()
    target_compile_definitions(treeop_engine PRIVATE TREEOP_X86)
  elseif(processor MATCHES "^(aarch64|arm64)$")
    target_sources(treeop_engine PRIVATE native/engine/isa_neon.cpp)
    target_compile_definitions(treeop_engine PRIVATE TREEOP_NEON)
  endif()
endif()

add_library(
  ort_treeop SHARED native/ort/inference.cpp native/ort/kernel.cpp native/ort/kernel_attributes.cpp
                    native/ort/library.cpp native/ort/reports.cpp)
target_link_libraries(ort_treeop PRIVATE treeop_engine)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # nodelete: a session may outlive the options that loaded the library.
  target_link_options(ort_treeop PRIVATE "LINKER:-z,nodelete,-z,defs"
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/native/ort/exports.map")
endif()

if(SKBUILD)
  install(TARGETS ort_treeop LIBRARY DESTINATION ort_treeop RUNTIME DESTINATION ort_treeop)
else()
  install(TARGETS ort_treeop LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
endif()

if(TREEOP_TESTS)
  enable_testing()
  add_subdirectory(native/tests)
endif()
