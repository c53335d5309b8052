cmake_minimum_required(VERSION 3.18)
project(read_nv12 LANGUAGES CXX)

find_package(rppg_edge REQUIRED)
add_executable(read_nv12 read_nv12.cpp)
target_compile_features(read_nv12 PRIVATE cxx_std_17)
target_link_libraries(read_nv12 PRIVATE rppg_edge::rppg_edge)
