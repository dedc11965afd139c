# Runs cargo as a step of the build.

find_program(CUDA_SHIM_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CUDA_SHIM_CARGO)
  message(FATAL_ERROR "building cuda_shim from source needs cargo, and none was found; install "
    "Rust, set CUDA_SHIM_CARGO, or use a prebuilt archive with find_package(cuda_shim)")
endif()

set(CUDA_SHIM_CARGO_PROFILE release CACHE STRING "Cargo's profile: release or dev")
set(CUDA_SHIM_CARGO_TARGET "$ENV{CARGO_BUILD_TARGET}" CACHE STRING "Rust's target, if not the host")
set(CUDA_SHIM_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

set(cargo_flags --profile ${CUDA_SHIM_CARGO_PROFILE} --target-dir "${CUDA_SHIM_CARGO_TARGET_DIR}")
set(cargo_output "${CUDA_SHIM_CARGO_TARGET_DIR}")
if(CUDA_SHIM_CARGO_TARGET)
  list(APPEND cargo_flags --target ${CUDA_SHIM_CARGO_TARGET})
  string(APPEND cargo_output "/${CUDA_SHIM_CARGO_TARGET}")
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "CMake is cross-compiling, and cargo would build for the host; "
    "set CUDA_SHIM_CARGO_TARGET to Rust's name for the target, such as aarch64-unknown-linux-gnu")
endif()
string(REGEX REPLACE "^dev$" debug profile_folder ${CUDA_SHIM_CARGO_PROFILE})
string(APPEND cargo_output "/${profile_folder}")

# Adds `target`, which runs `cargo rustc ARGN` and copies cargo's file `built` to `output`. It runs
# on every build, since only cargo knows what is stale; `output` changes only when its bytes do.
function(cuda_shim_cargo target built output)
  add_custom_target(${target} ALL
    # Make's job server is closed to cargo, which would warn about it.
    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=MFLAGS
      "${CUDA_SHIM_CARGO}" rustc ${cargo_flags} ${ARGN}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/${built}" "${output}"
    BYPRODUCTS "${output}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)
endfunction()
