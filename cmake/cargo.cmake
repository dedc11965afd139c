# Runs cargo as a step of the build.

find_program(CUDA_SHIM_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin"
  "$ENV{USERPROFILE}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH)
if(NOT CUDA_SHIM_CARGO)
  message(FATAL_ERROR "building cuda_shim from source needs cargo, and none was found; install "
    "Rust, set CUDA_SHIM_CARGO, or use a prebuilt archive with find_package(cuda_shim)")
endif()

set(CUDA_SHIM_CARGO_PROFILE release CACHE STRING "Cargo's profile: release or dev")
set(CUDA_SHIM_CARGO_TARGET "$ENV{CARGO_BUILD_TARGET}" CACHE STRING "Rust's target, if not the host")
set(CUDA_SHIM_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

set(cargo_flags --profile ${CUDA_SHIM_CARGO_PROFILE} --target-dir "${CUDA_SHIM_CARGO_TARGET_DIR}")
set(cargo_output "${CUDA_SHIM_CARGO_TARGET_DIR}")
# Make's job server is closed to cargo, which would warn about it.
set(cargo_environment --unset=MAKEFLAGS --unset=MFLAGS)
if(CUDA_SHIM_CARGO_TARGET)
  list(APPEND cargo_flags --target ${CUDA_SHIM_CARGO_TARGET})
  string(APPEND cargo_output "/${CUDA_SHIM_CARGO_TARGET}")
  if(NOT MSVC)
    # Cargo links, and compiles the command's C, with this build's compiler unless it is told otherwise.
    string(REPLACE - _ target ${CUDA_SHIM_CARGO_TARGET})
    string(TOUPPER CARGO_TARGET_${target}_LINKER linker)
    foreach(variable ${linker} CC_${target})
      if(NOT DEFINED ENV{${variable}})
        list(APPEND cargo_environment "${variable}=${CMAKE_C_COMPILER}")
      endif()
    endforeach()
  endif()
elseif(MINGW)
  message(FATAL_ERROR "the compiler is MinGW, and cargo may build for MSVC; "
    "set CUDA_SHIM_CARGO_TARGET to x86_64-pc-windows-gnu")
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
    COMMAND "${CMAKE_COMMAND}" -E env ${cargo_environment}
      "${CUDA_SHIM_CARGO}" rustc ${cargo_flags} ${ARGN}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/${built}" "${output}"
    BYPRODUCTS "${output}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)
endfunction()

# Adds the target cuda_shim_cargo_${name}, which builds `package` as the static library `archive`.
# Further arguments go to cargo.
function(cuda_shim_cargo_archive name package archive)
  string(REPLACE - _ built ${package})
  # Optimising for size keeps a library small. Little of it is ever hot, and
  # `cargo xtask check instructions` holds that part to its budget.
  cuda_shim_cargo(cuda_shim_cargo_${name}
    ${CMAKE_STATIC_LIBRARY_PREFIX}${built}${CMAKE_STATIC_LIBRARY_SUFFIX} "${archive}"
    --package ${package} --lib --crate-type staticlib
    --config profile.release.codegen-units=1 --config profile.release.opt-level='s' ${ARGN})
endfunction()
