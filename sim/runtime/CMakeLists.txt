# Stand-ins for the vendors' runtimes.
set(runtime_dir ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${nvml_dir_from_bin}/runtime)

add_library(sim_runtime OBJECT memory.c session.c ../driver/wire.c)
target_link_libraries(sim_runtime PUBLIC sim_machine Threads::Threads)

function(add_runtime source name version)
  set(library sim_${name})
  add_library(${library} MODULE ${source})
  target_link_libraries(${library} PRIVATE sim_runtime)
  target_link_options(${library} PRIVATE
    LINKER:-soname,lib${name}.so.${version} LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
    LIBRARY_OUTPUT_DIRECTORY ${runtime_dir})
  add_dependencies(gpudibs-sim ${library})
  install(TARGETS ${library} DESTINATION ${nvml_dir}/runtime)
endfunction()

add_runtime(cuda.c cuda 1)
add_runtime(hip.c amdhip64 7)

# A program that asks for an older ROCm must not find the real one.
file(MAKE_DIRECTORY ${runtime_dir})
foreach(version 5 6)
  file(CREATE_LINK libamdhip64.so.7 ${runtime_dir}/libamdhip64.so.${version} SYMBOLIC)
  install(FILES ${runtime_dir}/libamdhip64.so.${version} DESTINATION ${nvml_dir}/runtime)
endforeach()
