# Defines spvload::spvload (shared), spvload::static and spvload::hip.

if(TARGET spvload::spvload)
  return()
endif()

get_filename_component(_spvload_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_spvload_prefix "${_spvload_prefix}/../../.." ABSOLUTE)

add_library(spvload::spvload SHARED IMPORTED)
set_target_properties(spvload::spvload PROPERTIES
  IMPORTED_LOCATION "${_spvload_prefix}/lib/libspvload.so.@VERSION@"
  IMPORTED_SONAME libspvload.so.0)

add_library(spvload::hip SHARED IMPORTED)
set_target_properties(spvload::hip PROPERTIES
  IMPORTED_LOCATION "${_spvload_prefix}/lib/libspvload_hip.so.@VERSION@"
  IMPORTED_SONAME libspvload_hip.so.0)

# The driver holds pointers into spvload, so a library that embeds it must stay mapped.
add_library(spvload::static STATIC IMPORTED)
set_target_properties(spvload::static PROPERTIES
  IMPORTED_LOCATION "${_spvload_prefix}/lib/libspvload.a"
  INTERFACE_LINK_LIBRARIES "pthread;${CMAKE_DL_LIBS};m"
  INTERFACE_LINK_OPTIONS "LINKER:-z,nodelete")

set_target_properties(spvload::spvload spvload::static spvload::hip PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_spvload_prefix}/include")
unset(_spvload_prefix)
