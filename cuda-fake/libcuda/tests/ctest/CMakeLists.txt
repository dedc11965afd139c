# Tests of cuda_shim_add_fake_test. `cargo xtask check fake` runs each, and knows which must fail.
cmake_minimum_required(VERSION 3.20)
project(fake_tests C)
add_subdirectory(../../../.. cuda_shim)
enable_testing()

# The programs find the fake as one that links -lcuda does. They are built apart, to show that the
# tests alone are enough to have the fake built.
set(CMAKE_SKIP_BUILD_RPATH ON)
add_executable(subject EXCLUDE_FROM_ALL subject.c)
add_executable(missing_wait EXCLUDE_FROM_ALL ../../examples/missing_wait.c)
target_include_directories(missing_wait SYSTEM PRIVATE "${CUDA_HEADERS}")
foreach(program subject missing_wait)
  target_link_libraries(${program} PRIVATE cuda_shim::fake)
endforeach()

cuda_shim_add_fake_test(NAME waits COMMAND missing_wait wait KERNELS kernels SEEDS 2 FAIL_EACH *)
cuda_shim_add_fake_test(NAME does-not-wait COMMAND missing_wait KERNELS kernels SEEDS 20)
add_library(kernels MODULE ../../examples/kernels.c)
target_link_libraries(kernels PRIVATE cuda_shim::headers)

foreach(way leak misuse crash fail idle vanish)
  cuda_shim_add_fake_test(NAME ${way} COMMAND subject ${way})
endforeach()
cuda_shim_add_fake_test(NAME hang COMMAND subject hang TIMEOUT 1)
cuda_shim_add_fake_test(NAME absent COMMAND ./absent)
cuda_shim_add_fake_test(NAME allowed-leak COMMAND subject leak ALLOW_LEAKS)
cuda_shim_add_fake_test(NAME allowed-leak-and-misuse COMMAND subject misuse ALLOW_LEAKS)
cuda_shim_add_fake_test(NAME arguments COMMAND subject echo "a b" "" "c;d" "\${e}\"" --help)
cuda_shim_add_fake_test(NAME journal COMMAND subject journal SEEDS 2 FAIL_EACH cuMemAlloc)
cuda_shim_add_fake_test(NAME nothing-to-fail COMMAND subject clean FAIL_EACH cuStreamCreate)
cuda_shim_add_fake_test(NAME unknown-function COMMAND subject clean FAIL_EACH cuMalloc)
cuda_shim_add_fake_test(NAME careless.c++ COMMAND subject careless SEEDS 2
  FAIL_EACH * FAIL_WITH CUDA_ERROR_OUT_OF_MEMORY ALLOW_LEAKS_AFTER cuInit)
cuda_shim_add_fake_test(NAME allowed-careless COMMAND subject careless
  FAIL_EACH * ALLOW_LEAKS_AFTER cuMemAlloc)
