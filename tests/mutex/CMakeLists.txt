# For the end-to-end tests. It needs no test library, and is not installed.
add_executable(mutex-trial contract.c crowds.c deaths.c files.c trial.c)
target_link_libraries(mutex-trial PRIVATE gpudibs::gpudibs gpudibs_base -pthread)
set_target_properties(mutex-trial PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
