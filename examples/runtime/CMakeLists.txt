cmake_minimum_required(VERSION 3.16)
project(runtime CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(OpenCL REQUIRED)
find_package(spvload 0.1 REQUIRED)

add_executable(runtime runtime.cpp)
target_link_libraries(runtime spvload::spvload OpenCL::OpenCL)

add_executable(runtime_static runtime.cpp)
target_link_libraries(runtime_static spvload::static OpenCL::OpenCL)
