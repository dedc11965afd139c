# The libraries on Windows, for MSVC and MinGW: cuda_shim_shared, cuda_shim_static, cuda_shim_driver
# and the fake.

include(GNUInstallDirs)

# What Rust's standard library needs. That the DLL links with it shows that it is enough.
set(system_libraries kernel32 ntdll userenv ws2_32 dbghelp advapi32)

# Adds cuda_shim_${name}, which is cargo's archive of `package` under the name `file`. Without
# link-time optimisation, Rust's standard library stays in members of its own, which are the same in
# each archive. So a program can link both.
function(cuda_shim_archive name package file)
  set(file ${CMAKE_STATIC_LIBRARY_PREFIX}${file}${CMAKE_STATIC_LIBRARY_SUFFIX})
  cuda_shim_cargo_archive(${name} ${package} "${PROJECT_BINARY_DIR}/${file}")
  add_library(cuda_shim_${name} INTERFACE)
  add_dependencies(cuda_shim_${name} cuda_shim_cargo_${name})
  target_link_libraries(cuda_shim_${name} INTERFACE cuda_shim_headers
    "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/${file}>"
    "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/${file}>" ${system_libraries})
  set(archives ${archives} "${PROJECT_BINARY_DIR}/${file}" PARENT_SCOPE)
endfunction()

# Appends to `list` the name that `pattern` captures from each line of `file` that has one.
function(cuda_shim_read_names list file pattern)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  string(REGEX MATCHALL "\n${pattern}" names "${text}")
  list(TRANSFORM names REPLACE "\n${pattern}" "\\1")
  set(${list} ${${list}} ${names} PARENT_SCOPE)
endfunction()

# Writes `name`.def, which says that `name`.dll exports the further arguments.
function(cuda_shim_write_exports name)
  list(JOIN ARGN "\n" names)
  file(CONFIGURE OUTPUT ${name}.def CONTENT "LIBRARY ${name}.dll\nEXPORTS\n${names}\n")
endfunction()

set(archives "")
if(MSVC)
  # The DLL's import library has the plain name.
  cuda_shim_archive(static cuda-shim-capi cuda_shim_static)
else()
  cuda_shim_archive(static cuda-shim-capi cuda_shim)
endif()
cuda_shim_archive(driver cushim-driver cushim_driver)

set(return_type "[a-z][A-Za-z0-9_ ]*[ *]")
set(exports "")
cuda_shim_read_names(exports include/cuda_shim.h "${return_type}(cushim_[a-z0-9_]+)\\(")
cuda_shim_write_exports(cuda_shim ${exports})
add_library(cuda_shim_shared SHARED cmake/dll_main.c "${PROJECT_BINARY_DIR}/cuda_shim.def")
set_target_properties(cuda_shim_shared PROPERTIES OUTPUT_NAME cuda_shim PREFIX ""
  VERSION ${PROJECT_VERSION})
target_link_libraries(cuda_shim_shared PUBLIC cuda_shim_headers PRIVATE cuda_shim_static)
if(MINGW)
  # So that it needs none of MinGW's DLLs.
  target_link_options(cuda_shim_shared PRIVATE -static LINKER:--gc-sections)
endif()

# Cargo's import library would ask for the fake by cargo's name for it.
set(exports "")
cuda_shim_read_names(exports include/cuda_fake.h "${return_type}(cuda_fake_[a-z0-9_]+)\\(")
cuda_shim_read_names(exports cuda-fake/src/symbols.rs "    (cu[A-Za-z0-9_]+) ")
cuda_shim_write_exports(nvcuda ${exports})
set(CUDA_SHIM_FAKE "${PROJECT_BINARY_DIR}/cuda_fake/nvcuda.dll")
set(CUDA_SHIM_FAKE_LINK
  "${PROJECT_BINARY_DIR}/cuda_fake/${CMAKE_IMPORT_LIBRARY_PREFIX}nvcuda${CMAKE_IMPORT_LIBRARY_SUFFIX}")
if(MSVC)
  set(make_import_library "${CMAKE_AR}" /nologo /machine:x64 /def:nvcuda.def "/out:${CUDA_SHIM_FAKE_LINK}")
else()
  set(make_import_library "${CMAKE_DLLTOOL}" --input-def nvcuda.def --output-lib "${CUDA_SHIM_FAKE_LINK}")
endif()
add_custom_command(OUTPUT "${CUDA_SHIM_FAKE_LINK}" COMMAND ${make_import_library}
  DEPENDS "${PROJECT_BINARY_DIR}/nvcuda.def" VERBATIM)
add_custom_target(cuda_shim_fake_link DEPENDS "${CUDA_SHIM_FAKE_LINK}")
cuda_shim_cargo(cuda_shim_cargo_fake cuda_fake_libcuda.dll "${CUDA_SHIM_FAKE}"
  --package cuda-fake-libcuda --lib)
add_dependencies(cuda_shim_cargo_fake cuda_shim_fake_link)
