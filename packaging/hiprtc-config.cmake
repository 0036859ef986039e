# Defines hiprtc::hiprtc, whose functions are in the HIP library.

if(NOT TARGET hiprtc::hiprtc)
  include("${CMAKE_CURRENT_LIST_DIR}/../hip/hip-config.cmake")
  add_library(hiprtc::hiprtc INTERFACE IMPORTED)
  set_target_properties(hiprtc::hiprtc PROPERTIES INTERFACE_LINK_LIBRARIES hip::host)
endif()
