# With GPUDIBS_FUZZ these are libFuzzer's programs. Without, each replays its inputs as a test.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_options(-Wno-unused-parameter)

add_library(fuzz STATIC fuzz.c mutator.c replay.c)
target_include_directories(fuzz PUBLIC ../unit)
target_link_libraries(fuzz PUBLIC gpudibs_cli unit)
if(GPUDIBS_FUZZ)
  # Only the product's branches count as coverage.
  target_compile_options(fuzz PRIVATE -fno-sanitize=fuzzer-no-link)
  set_source_files_properties(replay.c PROPERTIES HEADER_FILE_ONLY ON)
  add_link_options(-fsanitize=fuzzer LINKER:--undefined=LLVMFuzzerCustomMutator)
endif()

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS sources)
  get_filename_component(target ${source} NAME_WE)
  string(REPLACE fuzz_ "" name ${target})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE fuzz)
  add_dependencies(fuzzers ${target})
  if(NOT GPUDIBS_FUZZ)
    add_test(NAME ${target} COMMAND ${target} seeds/${name} corpus/${name}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${target} PROPERTIES TIMEOUT 120)
  endif()
endforeach()

target_link_options(fuzz_proc PRIVATE LINKER:--wrap=open64,--wrap=openat64,--wrap=fopen64,--wrap=kill)
target_sources(fuzz_captures PRIVATE ${PROJECT_SOURCE_DIR}/sim/replay/recording.c)
target_link_libraries(fuzz_captures PRIVATE sim_machine)
