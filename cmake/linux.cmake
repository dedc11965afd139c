# The libraries on Linux: cuda_shim_shared, cuda_shim_static, cuda_shim_driver and the fake.

# What Rust's standard library needs. The shared library links with `-z defs` against this list,
# which shows that it is enough for the static one too.
set(system_libraries -lpthread -ldl -lm)

# Adds the target cuda_shim_${name}_object. It builds `package`, and links it into one `object`
# whose global symbols are those that start with `prefix`, with that `visibility`. Further
# arguments go to cargo.
function(cuda_shim_object name package object prefix visibility)
  set(archive "${PROJECT_BINARY_DIR}/${name}.cargo.a")
  cuda_shim_cargo_archive(${name} ${package} "${archive}"
    --config profile.release.lto=true ${ARGN})
  add_custom_command(OUTPUT "${object}"
    COMMAND "${CMAKE_COMMAND}" "-DARCHIVE=${archive}" "-DOBJECT=${object}" "-DPREFIX=${prefix}"
      "-DVISIBILITY=${visibility}" "-DCC=${CMAKE_C_COMPILER}" "-DREADELF=${CMAKE_READELF}"
      "-DOBJCOPY=${CMAKE_OBJCOPY}" -P "${CMAKE_CURRENT_LIST_DIR}/prelink.cmake"
    DEPENDS "${archive}" "${CMAKE_CURRENT_LIST_DIR}/prelink.cmake"
    VERBATIM)
  # One target makes the object, or two libraries would both write it at once.
  add_custom_target(cuda_shim_${name}_object DEPENDS "${object}")
  add_dependencies(cuda_shim_${name}_object cuda_shim_cargo_${name})
endfunction()

set(object "${PROJECT_BINARY_DIR}/cuda_shim.o")
cuda_shim_object(capi cuda-shim-capi "${object}" cushim_ default)
add_library(cuda_shim_shared SHARED "${object}")
add_library(cuda_shim_static STATIC "${object}")
foreach(kind shared static)
  add_dependencies(cuda_shim_${kind} cuda_shim_capi_object)
  set_target_properties(cuda_shim_${kind} PROPERTIES OUTPUT_NAME cuda_shim LINKER_LANGUAGE C)
  target_link_libraries(cuda_shim_${kind} PUBLIC cuda_shim_headers PRIVATE ${system_libraries})
endforeach()
set_target_properties(cuda_shim_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# nodelete: the driver and exiting threads may call into the library after a dlclose.
target_link_options(cuda_shim_shared PRIVATE
  "LINKER:-z,nodelete,-z,defs,-z,relro,-z,now,-z,noexecstack,--as-needed,-Bsymbolic-functions")

# The drop-in for -lcuda. Its symbols are hidden, so a shared library that links it exports no cu*.
set(object "${PROJECT_BINARY_DIR}/cushim_driver.o")
cuda_shim_object(driver cushim-driver "${object}" cu hidden
  # Nothing in it catches a panic.
  --config profile.release.panic='abort')
add_library(cuda_shim_driver STATIC "${object}")
add_dependencies(cuda_shim_driver cuda_shim_driver_object)
set_target_properties(cuda_shim_driver PROPERTIES OUTPUT_NAME cushim_driver LINKER_LANGUAGE C)
target_link_libraries(cuda_shim_driver PUBLIC cuda_shim_headers PRIVATE ${system_libraries})

set(CUDA_SHIM_FAKE "${PROJECT_BINARY_DIR}/cuda_fake/libcuda.so.1")
cuda_shim_cargo(cuda_shim_cargo_fake libcuda_fake_libcuda.so "${CUDA_SHIM_FAKE}"
  --package cuda-fake-libcuda --lib -- -Clink-arg=-Wl,-soname,libcuda.so.1)
# What `-lcuda` finds.
set(CUDA_SHIM_FAKE_LINK "${PROJECT_BINARY_DIR}/cuda_fake/libcuda.so")
file(CREATE_LINK libcuda.so.1 "${CUDA_SHIM_FAKE_LINK}" SYMBOLIC)
