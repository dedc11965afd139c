# Describes cuda_shim::fake, whose file is CUDA_SHIM_FAKE, in a build tree or a prefix.
set_target_properties(cuda_shim::fake PROPERTIES
  IMPORTED_LOCATION "${CUDA_SHIM_FAKE}"
  IMPORTED_SONAME libcuda.so.1
  INTERFACE_LINK_LIBRARIES cuda_shim::headers
  # A program that reaches the driver only through the shim names none of the fake's symbols. The
  # linker would drop the fake, and the program would run on the real driver.
  INTERFACE_LINK_OPTIONS "LINKER:--no-as-needed")

include("${CMAKE_CURRENT_LIST_DIR}/fake_test.cmake")
