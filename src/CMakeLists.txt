# Static where the distribution has it: the command starts sooner and can be copied elsewhere.
find_library(JANSSON_LIBRARY NAMES libjansson.a jansson)
find_path(JANSSON_INCLUDE_DIR jansson.h)
if(NOT JANSSON_LIBRARY OR NOT JANSSON_INCLUDE_DIR)
  message(FATAL_ERROR "jansson is missing: install libjansson-dev (jansson-devel on Fedora)")
endif()

add_library(gpudibs_base STATIC
  base/clock.c base/columns.c base/error.c base/file.c base/json.c base/quantity.c base/text.c)
target_include_directories(gpudibs_base PUBLIC . ${JANSSON_INCLUDE_DIR})
target_link_libraries(gpudibs_base PUBLIC ${JANSSON_LIBRARY})

add_library(gpudibs_core STATIC
  proc/connector.c proc/descriptors.c proc/errand.c proc/holdings.c proc/identity.c proc/memory.c
  proc/oom.c proc/process.c proc/remains.c proc/roster.c proc/scout.c proc/signals.c proc/tracer.c
  proc/tree.c proc/vitals.c proc/waiting.c
  shm/gauge.c shm/names.c shm/private.c shm/segments.c shm/space.c shm/sweep.c shm/watch.c
  inspect/findings.c inspect/inspection.c inspect/look.c inspect/outline.c inspect/pipes.c
  inspect/survey.c inspect/view_json.c inspect/view_text.c
  gpu/amd_sensors.c gpu/drm_clients.c gpu/drm_fdinfo.c gpu/drm_holders.c gpu/drm_load.c
  gpu/drm_sysfs.c gpu/intel.c gpu/intel_card.c gpu/kfd_process.c gpu/ze_mask.c
  gpu/amd.c gpu/backend.c gpu/census.c gpu/cuda_mask.c gpu/hip_mask.c gpu/kfd_topology.c
  gpu/machine.c gpu/mask.c gpu/nodes.c gpu/nvidia.c gpu/nvml_library.c gpu/pci.c gpu/sampler.c
  gpu/nvidia_health.c gpu/nvidia_mig.c gpu/nvidia_use.c
  gpu/sampler_process.c gpu/selector.c gpu/set.c gpu/snapshot.c gpu/tolerance.c
  lock/board.c lock/claim.c lock/inventory.c lock/lease.c lock/line.c lock/occupancy.c lock/pulse.c
  lock/queue.c lock/request.c lock/role.c lock/slot.c lock/state.c lock/vacancy.c lock/vigil.c
  mutex/file.c mutex/mutex.c mutex/seat.c mutex/token.c mutex/turn.c mutex/waiters.c
  job/bill.c job/bill_json.c job/filed.c job/hints.c job/meter.c job/timeline.c
  job/anchor.c job/budget.c job/coroner.c job/diagnosis.c job/ending.c job/event.c job/family.c job/front.c
  job/guard.c job/journal.c job/keeper.c job/launch.c job/ledger.c job/link.c job/litter.c
  job/load.c job/omens.c job/output.c job/overtime.c job/patrol.c job/reaction.c job/record.c
  job/remnant.c job/report.c job/say.c job/sentry.c job/steward.c job/watch.c job/witness.c)
target_include_directories(gpudibs_core PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gpudibs_core PUBLIC gpudibs_base ${CMAKE_DL_LIBS} -pthread)

add_subdirectory(api)
add_subdirectory(cli/top)

add_executable(gpudibs
  cli/lock.c cli/page.c cli/report.c cli/report_timeline.c cli/report_view.c
  cli/clean.c cli/inspect.c cli/main.c cli/obstacles.c cli/option_table.c cli/options.c cli/run.c
  cli/setup.c cli/spelling.c cli/status.c cli/status_json.c cli/status_table.c cli/wait.c
  cli/watch.c)
target_link_libraries(gpudibs PRIVATE gpudibs_top gpudibs_core)
install(TARGETS gpudibs)
install(FILES ${PROJECT_SOURCE_DIR}/man/gpudibs.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
