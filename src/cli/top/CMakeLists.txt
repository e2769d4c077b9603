# Static where the distribution has them, or every gpudibs run would pay for loading them.
find_library(NCURSES_LIBRARY NAMES libncursesw.a ncursesw)
find_path(NCURSES_INCLUDE_DIR curses.h PATH_SUFFIXES ncursesw)
if(NOT NCURSES_LIBRARY OR NOT NCURSES_INCLUDE_DIR)
  message(FATAL_ERROR "ncursesw is missing: install libncurses-dev (ncurses-devel on Fedora)")
endif()
# Some distributions keep this part within ncursesw.
find_library(TINFO_LIBRARY NAMES libtinfow.a libtinfo.a tinfow tinfo)

list_sources(sources .)
add_library(gpudibs_top STATIC ${sources})
target_include_directories(gpudibs_top SYSTEM PRIVATE ${NCURSES_INCLUDE_DIR})
target_link_libraries(gpudibs_top
  PUBLIC gpudibs_core
  PRIVATE ${NCURSES_LIBRARY} $<$<BOOL:${TINFO_LIBRARY}>:${TINFO_LIBRARY}>)
