include(CMakePackageConfigHelpers)

# Both libraries are these objects, and as much of the command's archives as they call.
add_library(gpudibs_api OBJECT mutex.c)
target_link_libraries(gpudibs_api PRIVATE gpudibs_core)

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/gpudibs.map)
add_library(gpudibs_shared SHARED $<TARGET_OBJECTS:gpudibs_api>)
target_link_libraries(gpudibs_shared PRIVATE gpudibs_core)
# Never unloaded, because a thread that has used a mutex calls into it on its way out.
target_link_options(gpudibs_shared PRIVATE
  LINKER:--version-script=${version_script} LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(gpudibs_shared PROPERTIES
  EXPORT_NAME gpudibs VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})

# In an archive, hidden symbols still clash with the program's. Within one object they can be local.
add_custom_command(OUTPUT gpudibs.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o whole.o
    $<TARGET_OBJECTS:gpudibs_api> $<TARGET_FILE:gpudibs_core> $<TARGET_FILE:gpudibs_base>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden whole.o gpudibs.o
  DEPENDS gpudibs_api $<TARGET_OBJECTS:gpudibs_api> gpudibs_core gpudibs_base
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(gpudibs_static STATIC gpudibs.o)
target_link_libraries(gpudibs_static INTERFACE -pthread)
set_target_properties(gpudibs_static PROPERTIES EXPORT_NAME static LINKER_LANGUAGE C)

set_target_properties(gpudibs_shared gpudibs_static PROPERTIES OUTPUT_NAME gpudibs)
foreach(library gpudibs_shared gpudibs_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
add_library(gpudibs::gpudibs ALIAS gpudibs_shared)
add_library(gpudibs::static ALIAS gpudibs_static)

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

# One page, which man finds under each function's name.
install(FILES ${PROJECT_SOURCE_DIR}/man/gpudibs_mutex.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/alias.3 ".so man3/gpudibs_mutex.3\n")
foreach(verb open lock unlock close)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/alias.3
    DESTINATION ${CMAKE_INSTALL_MANDIR}/man3 RENAME gpudibs_mutex_${verb}.3)
endforeach()
