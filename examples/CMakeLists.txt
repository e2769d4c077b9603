# Builds on its own, too: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(gpudibs_examples LANGUAGES C)

if(NOT TARGET gpudibs::gpudibs)
  find_package(gpudibs 0.1 REQUIRED)
endif()

add_executable(fill-cache fill-cache.c)
target_link_libraries(fill-cache PRIVATE gpudibs::gpudibs)

add_executable(fill-cache-static fill-cache.c)
target_link_libraries(fill-cache-static PRIVATE gpudibs::static)
