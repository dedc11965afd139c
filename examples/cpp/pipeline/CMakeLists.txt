# cmake -B build -DCMAKE_PREFIX_PATH=<the unpacked archive> && cmake --build build
# ctest --test-dir build                  # on the fake, with no GPU
# build/pipeline <KERNELS>/kernels.ptx    # on a GPU
cmake_minimum_required(VERSION 3.20)
project(pipeline C CXX)

set(KERNELS "${PROJECT_SOURCE_DIR}/../../../kernels" CACHE PATH "Has kernels.ptx and host_kernels.c")

find_package(cuda_shim 0.3 REQUIRED)
add_executable(pipeline pipeline.cpp)
target_compile_features(pipeline PRIVATE cxx_std_17)
target_link_libraries(pipeline PRIVATE cuda_shim::shared)

# The fake runs no PTX, so it runs a host kernel in place of each GPU kernel.
add_library(host_kernels MODULE "${KERNELS}/host_kernels.c")
target_link_libraries(host_kernels PRIVATE cuda_shim::headers $<$<PLATFORM_ID:Linux>:m>)

enable_testing()
# Each test fails on a leak, a misuse or a race. A seed orders the work that has no order of its own.
cuda_shim_add_fake_test(NAME any-order COMMAND pipeline "${KERNELS}/kernels.ptx"
  KERNELS host_kernels SEEDS 8)
cuda_shim_add_fake_test(NAME failed-launch COMMAND pipeline "${KERNELS}/kernels.ptx"
  KERNELS host_kernels FAIL_EACH cuLaunchKernel)
