add_executable(bench-mutex EXCLUDE_FROM_ALL mutex.c)
target_link_libraries(bench-mutex PRIVATE gpudibs::gpudibs gpudibs_base -pthread)
set_target_properties(bench-mutex PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
