// The C++17 API of cuda-shim: inline wrappers over cuda_shim.h, whose comments hold each call's
// contract. It needs no CUDA header. docs/cpp.md is the guide.
//
// Owners    `stream` is move-only, and is a `stream_ref`, which owns nothing and is passed by
//           value; likewise the other objects, and `buffer<T>` and `view<T>`. Owners may be
//           destroyed in any order.
// Failures  They throw `cushim::error`. Without exceptions they print and abort, unless an
//           `error_trap` takes them. Leave out each function's last argument, the caller's location.
// Sizes     They count elements, not bytes.
// Work      The shim tracks no GPU work. Keep memory allocated until its work has finished.
#ifndef CUDA_SHIM_HPP
#define CUDA_SHIM_HPP

#if __cplusplus < 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 201703L)
#error "cuda_shim.hpp needs C++17; pass -std=c++17 (/std:c++17 to MSVC), or use cuda_shim.h"
#endif
// Older ones lack __builtin_FILE and __builtin_LINE.
#if defined(_MSC_VER) && _MSC_VER < 1926 && !defined(__clang__)
#error "cuda_shim.hpp needs Visual Studio 2019 16.6 or newer; upgrade it, or use cuda_shim.h"
#endif

#include "cuda_shim/arguments.hpp"
#include "cuda_shim/barrier.hpp"
#include "cuda_shim/batch.hpp"
#include "cuda_shim/buffer.hpp"
#include "cuda_shim/device.hpp"
#include "cuda_shim/exchange.hpp"
#include "cuda_shim/graph.hpp"
#include "cuda_shim/green_context.hpp"
#include "cuda_shim/growing_buffer.hpp"
#include "cuda_shim/image.hpp"
#include "cuda_shim/ipc.hpp"
#include "cuda_shim/jit.hpp"
#include "cuda_shim/library.hpp"
#include "cuda_shim/module.hpp"
#include "cuda_shim/pointer_info.hpp"
#include "cuda_shim/tensor_map.hpp"
#include "cuda_shim/virtual_memory.hpp"

#endif
