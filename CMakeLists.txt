cmake_minimum_required(VERSION 3.18)
project(ort_treeop LANGUAGES CXX)

option(TREEOP_TESTS "Build the native tests" OFF)
option(TREEOP_PYTHON "Build the Python package's binding too" OFF)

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

include_directories(native)
if(NOT MSVC)
  # A fused multiply-add would make results depend on the instruction set. The other two flags
  # change no value, and let loops with selects and square roots vectorise.
  add_compile_options(-ffp-contract=off -fno-trapping-math -fno-math-errno -Wall -Wextra)
endif()

add_library(
  treeop_engine STATIC
  native/base/aligned.cpp
  native/base/decimals.cpp
  native/base/elementary.cpp
  native/forest/attributes.cpp
  native/forest/categories.cpp
  native/forest/conditions.cpp
  native/forest/draft.cpp
  native/forest/legacy_reader.cpp
  native/forest/shapes.cpp
  native/forest/v5_reader.cpp
  native/engine/evaluator.cpp
  native/engine/schedule.cpp
  native/engine/isa/instruction_set.cpp
  native/engine/lanes/layout.cpp
  native/engine/plan/plan.cpp
  native/engine/plan/stages.cpp
  native/engine/sliced/digits.cpp
  native/engine/sliced/layout.cpp
  native/engine/sliced/set_records.cpp
  native/engine/sums/arrange.cpp
  native/engine/sums/store.cpp
  native/engine/walker/layout.cpp
  native/engine/walker/sets.cpp
  native/fused/counters/counters.cpp
  native/fused/counters/grids.cpp
  native/fused/counters/tables.cpp
  native/fused/formulas.cpp
  native/fused/linear_leaves.cpp
  native/explain/background_shap.cpp
  native/explain/condition_masks.cpp
  native/explain/leaves.cpp
  native/explain/paths.cpp
  native/explain/pattern_tables.cpp
  native/explain/players.cpp
  native/explain/quadrature.cpp
  native/explain/readers.cpp
  native/explain/routines.cpp
  native/explain/shap.cpp
  native/explain/traversal.cpp)
target_link_libraries(treeop_engine PUBLIC Threads::Threads)

# Each of these is compiled once for each instruction set: see native/simd/isa.h.
set(vector_sources native/engine/isa/routines.cpp native/explain/vector_routines.cpp)

function(compile_for isa sources)
  add_library(treeop_${isa} OBJECT ${sources})
  target_compile_definitions(treeop_${isa} PRIVATE TREEOP_ISA=${isa} TREEOP_ISA_NAME="${isa}"
                                                   TREEOP_FOR_${isa})
  if(ARGN)
    # Even a debug build must inline the functions that other instruction sets share.
    target_compile_options(treeop_${isa} PRIVATE ${ARGN} $<$<NOT:$<CONFIG:None>>:-O3>)
  endif()
  target_sources(treeop_engine PRIVATE $<TARGET_OBJECTS:treeop_${isa}>)
endfunction()

compile_for(portable "${vector_sources}")
if(CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
else()
  set(processor "${CMAKE_SYSTEM_PROCESSOR}")
endif()
if(NOT MSVC AND processor MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  compile_for(avx2 "${vector_sources}" ${avx2})
  compile_for(avx512 "${vector_sources}" ${avx512})
  compile_for(avx512_vbmi native/engine/isa/vbmi_routines.cpp ${avx512} -mavx512vbmi -mgfni)
  target_compile_definitions(treeop_engine PRIVATE TREEOP_X86)
elseif(NOT MSVC AND processor MATCHES "^(aarch64|arm64)$")
  compile_for(neon "${vector_sources}")
  target_compile_definitions(treeop_engine PRIVATE TREEOP_NEON)
endif()

add_library(
  ort_treeop SHARED
  native/ort/own_kernels.cpp
  native/ort/inference.cpp
  native/ort/kernel.cpp
  native/ort/kernel_attributes.cpp
  native/ort/library.cpp
  native/ort/loans.cpp
  native/ort/operators.cpp
  native/ort/ordered_kernel.cpp
  native/ort/registration.cpp
  native/ort/reports.cpp
  native/ort/tree_kernel.cpp)
target_link_libraries(ort_treeop PRIVATE treeop_engine)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # nodelete: a session may outlive the options that loaded the library.
  target_link_options(ort_treeop PRIVATE "LINKER:-z,nodelete,-z,defs"
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/native/ort/exports.map")
  # With a C++ runtime of its own, which the version script hides, the library can be copied into
  # an image that has an older one. Dropping the unused parts also drops their needs of glibc.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ TREEOP_HAS_STATIC_RUNTIME)
  if(TREEOP_HAS_STATIC_RUNTIME)
    target_link_options(ort_treeop PRIVATE -static-libstdc++ "LINKER:--gc-sections")
    target_sources(ort_treeop PRIVATE native/ort/old_glibc.cpp)
  else()
    message(WARNING "There is no static libstdc++, so the library will need this system's.")
  endif()
endif()

if(SKBUILD)
  install(TARGETS ort_treeop LIBRARY DESTINATION ort_treeop RUNTIME DESTINATION ort_treeop)
else()
  install(TARGETS ort_treeop LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
endif()

if(TREEOP_PYTHON)
  add_subdirectory(native/python)
endif()

if(TREEOP_TESTS)
  enable_testing()
  add_subdirectory(native/tests)
endif()
