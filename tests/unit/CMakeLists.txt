find_library(CMOCKA_LIBRARY cmocka)
find_path(CMOCKA_INCLUDE_DIR cmocka.h)
if(NOT CMOCKA_LIBRARY OR NOT CMOCKA_INCLUDE_DIR)
  message(FATAL_ERROR "cmocka is missing: install libcmocka-dev (libcmocka-devel on Fedora), "
    "or leave out the unit tests with -DBUILD_TESTING=OFF")
endif()

# Not in bin/, which goes on PATH.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# cmocka gives every test a parameter that few need, and a table row may leave out what is zero.
add_compile_options(-Wno-unused-parameter -Wno-missing-field-initializers)

add_library(unit STATIC unit.c sysroot.c)
target_include_directories(unit SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(unit PUBLIC gpudibs_top gpudibs_core ${CMOCKA_LIBRARY})

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS sources)
  get_filename_component(test ${source} NAME_WE)
  add_executable(${test} ${source})
  target_link_libraries(${test} PRIVATE unit)
  # From the top, so that GPUDIBS_TEST_CAPTURES may be a relative path.
  add_test(NAME ${test} COMMAND ${test} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120)
endforeach()

# Without the rest of metrics/, which needs libevent.
target_sources(test_recent PRIVATE ${PROJECT_SOURCE_DIR}/src/metrics/recent.c)
target_link_libraries(test_options PRIVATE gpudibs_cli)
target_link_options(test_proc_paths PRIVATE LINKER:--wrap=fopen64)
target_link_options(test_scout PRIVATE LINKER:--wrap=recvfrom)
