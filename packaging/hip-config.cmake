# Defines hip::host and hip::device, as ROCm does. For hip::device, the C++ compiler must be clang 19
# or hipcc.

if(TARGET hip::host)
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/../spvload/spvloadConfig.cmake")
get_target_property(hip_INCLUDE_DIRS spvload::hip INTERFACE_INCLUDE_DIRECTORIES)
get_filename_component(_hip_own "${hip_INCLUDE_DIRS}/../libexec/spvload" ABSOLUTE)
set(hip_INCLUDE_DIR "${hip_INCLUDE_DIRS}")
set(HIP_INCLUDE_DIRS "${hip_INCLUDE_DIRS}")
set(HIP_HIPCC_EXECUTABLE "${_hip_own}/bin/hipcc")
set(hip_LIBRARIES hip::host hip::device)

add_library(hip::host INTERFACE IMPORTED)
set_target_properties(hip::host PROPERTIES INTERFACE_LINK_LIBRARIES spvload::hip)

# What spvload-hipcc gives clang, but for the optimisation level, which is the build type's.
set(_hip_options
  -xhip --offload=spirv64 -nogpuinc -nogpulib "SHELL:-include hip/hip_runtime.h" "SHELL:-Xarch_device -ffp-contract=on"
  "-B${_hip_own}/translator" "-idirafter${_hip_own}/absent")
add_library(hip::device INTERFACE IMPORTED)
set_target_properties(hip::device PROPERTIES INTERFACE_LINK_LIBRARIES hip::host)
foreach(_hip_option IN LISTS _hip_options)
  set_property(TARGET hip::device APPEND PROPERTY INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:${_hip_option}>")
endforeach()
unset(_hip_option)
unset(_hip_options)
unset(_hip_own)
