# Builds on its own, too: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(gpudibs_examples LANGUAGES C)

if(NOT TARGET gpudibs::gpudibs)
  find_package(gpudibs 0.2 REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  get_filename_component(example ${source} NAME_WE)
  add_executable(${example} ${source})
  target_link_libraries(${example} PRIVATE gpudibs::gpudibs)
  add_executable(${example}-static ${source})
  target_link_libraries(${example}-static PRIVATE gpudibs::static)
endforeach()
