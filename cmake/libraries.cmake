# The targets: cuda_shim::headers, shared, static, driver, fake and cushim.

add_library(cuda_shim_headers INTERFACE)
target_include_directories(cuda_shim_headers INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")

file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/cuda_fake")
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
include("${CMAKE_CURRENT_LIST_DIR}/${system}.cmake")

foreach(name headers shared static driver)
  add_library(cuda_shim::${name} ALIAS cuda_shim_${name})
  set_target_properties(cuda_shim_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()

add_library(cuda_shim::fake SHARED IMPORTED GLOBAL)
add_dependencies(cuda_shim::fake cuda_shim_cargo_fake)
include("${CMAKE_CURRENT_LIST_DIR}/fake.cmake")

if(CUDA_SHIM_COMMAND)
  set(command "${PROJECT_BINARY_DIR}/cushim${CMAKE_EXECUTABLE_SUFFIX}")
  cuda_shim_cargo(cuda_shim_cargo_command cushim${CMAKE_EXECUTABLE_SUFFIX} "${command}"
    --package cushim --bin cushim)
  add_executable(cuda_shim::cushim IMPORTED GLOBAL)
  add_dependencies(cuda_shim::cushim cuda_shim_cargo_command)
  set_target_properties(cuda_shim::cushim PROPERTIES IMPORTED_LOCATION "${command}")
endif()
