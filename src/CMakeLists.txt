# Static where the distribution has it: the command starts sooner and can be copied elsewhere.
find_library(JANSSON_LIBRARY NAMES libjansson.a jansson)
find_path(JANSSON_INCLUDE_DIR jansson.h)
if(NOT JANSSON_LIBRARY OR NOT JANSSON_INCLUDE_DIR)
  message(FATAL_ERROR "jansson is missing: install libjansson-dev (jansson-devel on Fedora)")
endif()

add_library(gpudibs_base STATIC
  base/clock.c base/error.c base/file.c base/json.c base/quantity.c base/text.c)
target_include_directories(gpudibs_base PUBLIC . ${JANSSON_INCLUDE_DIR})
target_link_libraries(gpudibs_base PUBLIC ${JANSSON_LIBRARY})
