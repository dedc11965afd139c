# A user's project. WAY says how it gets cuda_shim, and FROM where from.
cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)
set(CMAKE_CXX_STANDARD 17)

if(WAY STREQUAL "find_package")
  find_package(cuda_shim 0.3 REQUIRED PATHS "${FROM}" NO_DEFAULT_PATH)
elseif(WAY STREQUAL "add_subdirectory")
  add_subdirectory("${FROM}" cuda_shim)
elseif(WAY STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(cuda_shim GIT_REPOSITORY "${FROM}" GIT_TAG main)
  FetchContent_MakeAvailable(cuda_shim)
else()
  message(FATAL_ERROR "no way is called '${WAY}'")
endif()

foreach(kind shared static)
  add_executable(${kind} main.cpp)
  target_link_libraries(${kind} PRIVATE cuda_shim::${kind})
endforeach()

if(LINK_FAKE)
  add_executable(linked_to_fake main.cpp)
  target_link_options(linked_to_fake PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--as-needed>)
  target_link_libraries(linked_to_fake PRIVATE cuda_shim::shared cuda_shim::fake)
endif()

# The drop-in, in place of CUDA::cuda_driver. CUDA_HEADERS is the folder of cuda.h.
add_executable(driver ../saxpy.c)
set_source_files_properties(../saxpy.c PROPERTIES LANGUAGE CXX)
target_include_directories(driver SYSTEM PRIVATE "${CUDA_HEADERS}")
target_link_libraries(driver PRIVATE cuda_shim::driver)

add_executable(together ../together.c)
target_link_libraries(together PRIVATE cuda_shim::static cuda_shim::driver)

add_executable(unload ../unload.c)
target_link_libraries(unload PRIVATE ${CMAKE_DL_LIBS})

# It asks for no standard, so MSVC compiles it with its traditional preprocessor.
add_executable(from_c ../main.c)
target_link_libraries(from_c PRIVATE cuda_shim::shared)
