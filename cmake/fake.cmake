# Describes cuda_shim::fake in a build tree or a prefix. Its file is CUDA_SHIM_FAKE, and on Windows
# its import library is CUDA_SHIM_FAKE_LINK.
set_target_properties(cuda_shim::fake PROPERTIES
  IMPORTED_LOCATION "${CUDA_SHIM_FAKE}"
  IMPORTED_SONAME libcuda.so.1
  IMPORTED_IMPLIB "${CUDA_SHIM_FAKE_LINK}"
  INTERFACE_LINK_LIBRARIES cuda_shim::headers)

# A program that reaches the driver only through the shim names none of the fake's symbols. The
# linker would drop the fake, and the program would run on the real driver.
if(MSVC)
  target_link_options(cuda_shim::fake INTERFACE "LINKER:/INCLUDE:cuda_fake_fail_nth")
elseif(WIN32)
  target_link_options(cuda_shim::fake INTERFACE "LINKER:--undefined=cuda_fake_fail_nth")
else()
  target_link_options(cuda_shim::fake INTERFACE "LINKER:--no-as-needed")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/fake_test.cmake")
