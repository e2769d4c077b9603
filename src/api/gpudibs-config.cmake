# Gives gpudibs::gpudibs, the shared library, and gpudibs::static.
include(${CMAKE_CURRENT_LIST_DIR}/gpudibs-targets.cmake)
