# The first driver of each NVML interface, as major * 1000 + minor. One library is built for each,
# so that a symbol which a driver lacked is really absent.
set(nvml_releases 440000 450000 470000 510000 535043 535098 535104)

# The libraries lie at the same place relative to the program in the build tree and once installed.
set(nvml_dir ${CMAKE_INSTALL_LIBDIR}/gpudibs/sim)
file(RELATIVE_PATH nvml_dir_from_bin
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/gpudibs/sim)

find_package(Threads REQUIRED)

list_sources(sources machine)
add_library(sim_machine STATIC ${sources})
target_include_directories(sim_machine PUBLIC .)
target_link_libraries(sim_machine PUBLIC gpudibs_base)

list_sources(sources cli driver)
add_executable(gpudibs-sim ${sources})
list(JOIN nvml_releases "," nvml_release_list)
target_compile_definitions(gpudibs-sim PRIVATE
  NVML_RELEASES=${nvml_release_list} NVML_DIR_FROM_BIN="${nvml_dir_from_bin}")
target_link_libraries(gpudibs-sim PRIVATE sim_machine)
install(TARGETS gpudibs-sim)
install(FILES ${PROJECT_SOURCE_DIR}/man/gpudibs-sim.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

add_library(sim_nvml OBJECT
  nvml/call.c nvml/event.c nvml/identity.c nvml/monitor.c nvml/process.c
  nvml/sensor.c nvml/system.c)
target_link_libraries(sim_nvml PUBLIC sim_machine Threads::Threads)

foreach(release IN LISTS nvml_releases)
  set(library sim_nvml_${release})
  add_library(${library} MODULE nvml/release.c)
  target_compile_definitions(${library} PRIVATE RELEASE=${release})
  target_link_libraries(${library} PRIVATE sim_nvml)
  # Never unloaded, because it keeps the machine mapped.
  target_link_options(${library} PRIVATE
    LINKER:-soname,libnvidia-ml.so.1 LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${nvml_dir_from_bin}/${release})
  add_dependencies(gpudibs-sim ${library})
  install(TARGETS ${library} DESTINATION ${nvml_dir}/${release})
endforeach()

add_subdirectory(runtime)
add_subdirectory(replay)
