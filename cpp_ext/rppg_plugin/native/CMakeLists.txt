# `rppg-edge build-plugin` runs this. By hand:
#   cmake -S . -B build -DRPPG_ARCHS="87;90" [-DTENSORRT_INCLUDE_DIR=...] && cmake --build build
cmake_minimum_required(VERSION 3.18)

set(RPPG_ARCHS "87" CACHE STRING "Compute capabilities to compile for, 80 and up")
set(TENSORRT_INCLUDE_DIR "" CACHE PATH "The folder with NvInferRuntime.h; without it only the kernel is built")
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
list(TRANSFORM RPPG_ARCHS APPEND -real OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)

project(rppg_tdconv LANGUAGES CXX CUDA)
find_package(CUDAToolkit 12 REQUIRED)

foreach(language CXX CUDA)
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
endforeach()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wall> $<$<COMPILE_LANGUAGE:CUDA>:--threads=0>)
# The CUDA runtime is linked in and kept private, so that it cannot clash with the application's.
link_libraries(CUDA::cudart_static)
add_link_options(LINKER:--exclude-libs,ALL LINKER:--no-undefined)

add_library(kernel OBJECT kernel/tdconv.cpp kernel/plan.cpp kernel/portable.cu kernel/sum_splits.cu)
set(objects $<TARGET_OBJECTS:kernel>)
if(90 IN_LIST RPPG_ARCHS)
  add_library(hopper OBJECT kernel/hopper.cu)
  set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_compile_definitions(kernel PRIVATE RPPG_WITH_HOPPER)
  list(APPEND objects $<TARGET_OBJECTS:hopper>)
endif()

add_library(rppg_tdconv SHARED ${objects})
target_include_directories(rppg_tdconv INTERFACE kernel)

if(TENSORRT_INCLUDE_DIR)
  # It needs TensorRT's headers only, and does not link libnvinfer.
  add_library(rppg_tdconv_plugin SHARED plugin/plugin.cpp plugin/creator.cpp ${objects})
  target_include_directories(rppg_tdconv_plugin PRIVATE kernel)
  target_include_directories(rppg_tdconv_plugin SYSTEM PRIVATE ${TENSORRT_INCLUDE_DIR})
endif()
