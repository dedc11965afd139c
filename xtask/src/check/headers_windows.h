/* Comes before each file that `cargo xtask check headers` compiles for Windows, and leaves in force
 * what a program for MSVC has in force. MinGW's headers stand in for Microsoft's. */
#include <windows.h>

/* libstdc++ undefines min and max, and MinGW's headers are GNU C, so all of those come first. */
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __cplusplus
#include <exception>
#include <initializer_list>
#include <type_traits>
#endif

#undef min
#undef max
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define small char

#ifdef _MSC_VER
#undef __GNUC__
#pragma GCC poison __attribute__ __builtin_expect __builtin_unreachable __PRETTY_FUNCTION__
#endif
