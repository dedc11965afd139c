# Builds and installs the C and C++ library. Cargo compiles the code; docs/installing.md lists the
# options and targets.
cmake_minimum_required(VERSION 3.20)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)
file(STRINGS Cargo.toml version REGEX "^version = \"" LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(cuda_shim VERSION ${version} LANGUAGES C
  DESCRIPTION "Thin checked wrappers over the CUDA driver, at the driver's own cost")

if(NOT CMAKE_SYSTEM_NAME MATCHES "^(Linux|Windows)$")
  message(FATAL_ERROR "CUDA runs on Linux and Windows, and this build is for ${CMAKE_SYSTEM_NAME}")
endif()

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(CUDA_SHIM_INSTALL "Add cuda_shim's install rules" ${top_level})
option(CUDA_SHIM_COMMAND "Build the cushim command" ${top_level})
if(NOT CUDA_SHIM_INSTALL)
  # Inside another project, build only what it links.
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL TRUE)
endif()

include(cmake/cargo.cmake)
include(cmake/libraries.cmake)
if(CUDA_SHIM_INSTALL)
  include(cmake/install.cmake)
endif()
