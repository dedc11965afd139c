# The layout of a prefix, for `cmake --install` and `cargo xtask dist` alike. Every path in it is
# relative, so it can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/cuda_shim")
# A folder that the system's loader never searches, so that nothing gets the fake by accident.
set(fake_dir "${CMAKE_INSTALL_LIBDIR}/cuda_fake")

install(TARGETS cuda_shim_headers cuda_shim_shared cuda_shim_static cuda_shim_driver
  EXPORT cuda_shim INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE-APACHE LICENSE-MIT TYPE DOC)
install(PROGRAMS "${CUDA_SHIM_FAKE}" DESTINATION "${fake_dir}")
install(FILES "${CUDA_SHIM_FAKE_LINK}" DESTINATION "${fake_dir}")
cmake_path(GET CUDA_SHIM_FAKE FILENAME fake_file)
cmake_path(GET CUDA_SHIM_FAKE_LINK FILENAME fake_link_file)
if(WIN32)
  install(FILES ${archives} TYPE LIB)
endif()
if(CUDA_SHIM_COMMAND)
  install(PROGRAMS "${command}" TYPE BIN)
endif()

install(EXPORT cuda_shim NAMESPACE cuda_shim:: FILE cuda_shim-targets.cmake
  DESTINATION "${config_dir}")
configure_package_config_file(cmake/cuda_shim-config.cmake.in cuda_shim-config.cmake
  INSTALL_DESTINATION "${config_dir}" PATH_VARS fake_dir CMAKE_INSTALL_BINDIR
  NO_SET_AND_CHECK_MACRO)
# The ABI only grows, so a later version serves whoever asks for an earlier one.
write_basic_package_version_file(cuda_shim-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/cuda_shim-config.cmake"
  "${PROJECT_BINARY_DIR}/cuda_shim-config-version.cmake" cmake/fake.cmake
  cmake/fake_test.cmake cmake/fake_test_run.cmake
  DESTINATION "${config_dir}")

# These have GCC's options.
if(MSVC)
  return()
elseif(MINGW)
  list(TRANSFORM system_libraries PREPEND -l)
endif()
file(RELATIVE_PATH pc_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN system_libraries " " pc_system_libraries)
foreach(name cuda-shim cuda-shim-static cuda-shim-driver)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endforeach()
