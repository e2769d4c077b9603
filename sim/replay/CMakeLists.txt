# Replaying a capture.
target_sources(gpudibs-sim PRIVATE
  cast.c claims.c files.c recording.c spaces.c stage.c tickers.c)
target_link_libraries(gpudibs-sim PRIVATE gpudibs_core)

add_library(sim_nvml_replay MODULE nvml.c)
target_include_directories(sim_nvml_replay PRIVATE ..)
target_link_libraries(sim_nvml_replay PRIVATE gpudibs_core)
target_link_options(sim_nvml_replay PRIVATE
  LINKER:-soname,libnvidia-ml.so.1 LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
set_target_properties(sim_nvml_replay PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${nvml_dir_from_bin}/replay)
add_dependencies(gpudibs-sim sim_nvml_replay)
install(TARGETS sim_nvml_replay DESTINATION ${nvml_dir}/replay)
