# For the end-to-end tests. It needs no test library, and is not installed.
add_executable(workers-trial
  cgroup.c deaths.c handlers.c limits.c owners.c segments.c trial.c watching.c)
target_link_libraries(workers-trial PRIVATE gpudibs::gpudibs gpudibs_base -pthread)

add_executable(loader-example ${PROJECT_SOURCE_DIR}/examples/loader.c)
target_link_libraries(loader-example PRIVATE gpudibs::gpudibs)

set_target_properties(workers-trial loader-example PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
