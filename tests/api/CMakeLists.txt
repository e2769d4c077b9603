# For the end-to-end tests. It needs no test library, and is not installed.
list_sources(sources .)
add_executable(api-trial ${sources})
target_link_libraries(api-trial PRIVATE gpudibs::gpudibs gpudibs_base -pthread ${CMAKE_DL_LIBS})
set_target_properties(api-trial PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
