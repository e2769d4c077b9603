include(CMakePackageConfigHelpers)

# Both libraries are these objects, and as much of the command's archives as they call.
list_sources(sources .)
add_library(gpudibs_api OBJECT ${sources})
target_link_libraries(gpudibs_api PRIVATE gpudibs_core)

if(JANSSON_LIBRARY MATCHES "\\.a$")
  set(jansson_copy jansson.a)
  add_custom_command(OUTPUT jansson.a
    COMMAND ${CMAKE_OBJCOPY} --redefine-sym stdin=no_stdin ${JANSSON_LIBRARY} jansson.a
    DEPENDS ${JANSSON_LIBRARY} VERBATIM)
else()
  set(private_libraries -ljansson)
endif()

# In an archive, hidden symbols still clash with the program's. Within one object they can be local.
add_custom_command(OUTPUT gpudibs.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o whole.o $<TARGET_OBJECTS:gpudibs_api>
    $<TARGET_FILE:gpudibs_core> $<TARGET_FILE:gpudibs_base> ${jansson_copy}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=gpudibs_* whole.o gpudibs.o
  DEPENDS gpudibs_api $<TARGET_OBJECTS:gpudibs_api> gpudibs_core gpudibs_base ${jansson_copy}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(gpudibs_static STATIC gpudibs.o)
target_link_libraries(gpudibs_static INTERFACE -pthread ${CMAKE_DL_LIBS} ${private_libraries})
set_target_properties(gpudibs_static PROPERTIES EXPORT_NAME static LINKER_LANGUAGE C)

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/gpudibs.map)
add_library(gpudibs_shared SHARED gpudibs.o)
# Or both would make that object at once.
add_dependencies(gpudibs_shared gpudibs_static)
target_link_libraries(gpudibs_shared PRIVATE -pthread ${CMAKE_DL_LIBS} ${private_libraries})
# Never unloaded, because a thread that has used it calls into it on its way out.
target_link_options(gpudibs_shared PRIVATE
  LINKER:--version-script=${version_script} LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(gpudibs_shared PROPERTIES EXPORT_NAME gpudibs LINKER_LANGUAGE C
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})

set_target_properties(gpudibs_shared gpudibs_static PROPERTIES OUTPUT_NAME gpudibs)
foreach(library gpudibs_shared gpudibs_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
add_library(gpudibs::gpudibs ALIAS gpudibs_shared)
add_library(gpudibs::static ALIAS gpudibs_static)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS gpudibs_shared gpudibs_static EXPORT gpudibs
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/include/gpudibs.h TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gpudibs)
install(EXPORT gpudibs NAMESPACE gpudibs:: FILE gpudibs-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(gpudibs-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES gpudibs-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/gpudibs-config-version.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(gpudibs.pc.in gpudibs.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpudibs.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# man finds a page under each of the names in its NAME section.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/man/*.3)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
foreach(page IN LISTS pages)
  get_filename_component(title ${page} NAME_WE)
  file(READ ${page} text)
  string(REGEX MATCH "\\.SH NAME[^-]*" heading "${text}")
  string(REGEX MATCHALL "gpudibs_[a-z_]+" names "${heading}")
  list(REMOVE_ITEM names ${title})
  set(alias ${CMAKE_CURRENT_BINARY_DIR}/${title}.alias)
  file(WRITE ${alias} ".so man3/${title}.3\n")
  foreach(name IN LISTS names)
    install(FILES ${alias} DESTINATION ${CMAKE_INSTALL_MANDIR}/man3 RENAME ${name}.3)
  endforeach()
endforeach()
