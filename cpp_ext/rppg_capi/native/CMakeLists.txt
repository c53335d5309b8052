# `rppg-edge build-c-api` runs this, and sets RPPG_VERSION and the RPPG_PYTHON* paths from the Python that runs it.
cmake_minimum_required(VERSION 3.18)
project(rppg_edge VERSION ${RPPG_VERSION} LANGUAGES CXX)

# Raise this only if a program that is already compiled would break. See `reserved` in the header.
set(RPPG_ABI_VERSION 1)
configure_file(rppg_edge.h include/rppg_edge.h @ONLY)
configure_file(rppg_edge.pc rppg_edge.pc @ONLY)

find_package(Threads REQUIRED)
add_library(rppg_edge SHARED api.cpp interpreter.cpp)
get_filename_component(python_library_dir "${RPPG_PYTHON_LIBRARY}" DIRECTORY)
set_target_properties(rppg_edge PROPERTIES
  CXX_STANDARD 17
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  INSTALL_RPATH "${python_library_dir}"
  SOVERSION ${RPPG_ABI_VERSION})
target_compile_options(rppg_edge PRIVATE -Wall -Wextra)
target_compile_definitions(rppg_edge PRIVATE "RPPG_PYTHON=\"${RPPG_PYTHON}\"")
target_include_directories(rppg_edge SYSTEM PRIVATE ${RPPG_PYTHON_INCLUDE_DIRS})
target_include_directories(rppg_edge PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_link_libraries(rppg_edge PRIVATE "${RPPG_PYTHON_LIBRARY}" Threads::Threads ${CMAKE_DL_LIBS})
# Python cannot be unloaded, so dlclose must not unload this.
target_link_options(rppg_edge PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
configure_file(symbols.map symbols.map COPYONLY)
target_link_options(rppg_edge PRIVATE LINKER:--version-script=symbols.map)

add_executable(probe probe.cpp)
target_link_libraries(probe PRIVATE rppg_edge)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(rppg_edgeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS rppg_edge EXPORT rppg_edge LIBRARY DESTINATION lib)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/include/rppg_edge.h" DESTINATION include)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/rppg_edge.pc" DESTINATION lib/pkgconfig)
install(EXPORT rppg_edge NAMESPACE rppg_edge:: FILE rppg_edgeConfig.cmake DESTINATION lib/cmake/rppg_edge)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/rppg_edgeConfigVersion.cmake" DESTINATION lib/cmake/rppg_edge)
