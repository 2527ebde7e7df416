cmake_minimum_required(VERSION 3.26)

# A free-threaded Python has no stable ABI, so its wheel is for that one release.
if(SKBUILD AND NOT SKBUILD_SABI_COMPONENT)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  set(stable_abi USE_SABI 3.11)
endif()
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import numpy; print(numpy.get_include())"
  OUTPUT_VARIABLE numpy_include
  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

python_add_library(
  _binding MODULE ${stable_abi} WITH_SOABI
  city_hash.cpp
  codes.cpp
  frames.cpp
  module.cpp
  rows.cpp
  session.cpp
  shortcut.cpp
  values.cpp
  vectors.cpp)
target_include_directories(_binding SYSTEM PRIVATE "${numpy_include}")
if(NOT MSVC)
  # python.h says why there are no exceptions. As the GIL guards its statics too, the binding
  # needs no C++ runtime.
  target_compile_options(_binding PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(_binding PRIVATE "LINKER:--as-needed")
endif()
install(TARGETS _binding LIBRARY DESTINATION ort_treeop)
