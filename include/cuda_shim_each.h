/* What CUSHIM_ARGS and CUSHIM_SIZES are made of. Include cuda_shim.h; none of this is API. */
#ifndef CUDA_SHIM_EACH_H
#define CUDA_SHIM_EACH_H

/* MSVC's traditional preprocessor passes __VA_ARGS__ on as one argument, unless the call is scanned
 * again. */
#define CUSHIM_RESCAN_(call) call

/* The number of its arguments, from 1 to 32. */
#define CUSHIM_COUNT_(...)                                                                        \
    CUSHIM_RESCAN_(CUSHIM_33RD_(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20,  \
                                19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0))
#define CUSHIM_33RD_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, \
                     aa, bb, cc, dd, ee, ff, count, ...)                                           \
    count

/* f(x) for each x, with commas between. */
#define CUSHIM_EACH_(f, ...) \
    CUSHIM_RESCAN_(CUSHIM_EACH_OF_(CUSHIM_COUNT_(__VA_ARGS__))(f, __VA_ARGS__))
#define CUSHIM_EACH_OF_(count) CUSHIM_EACH_NAMED_(count)
#define CUSHIM_EACH_NAMED_(count) CUSHIM_EACH_##count##_
#define CUSHIM_EACH_1_(f, x) f(x)
#define CUSHIM_EACH_2_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_1_(f, __VA_ARGS__))
#define CUSHIM_EACH_3_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_2_(f, __VA_ARGS__))
#define CUSHIM_EACH_4_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_3_(f, __VA_ARGS__))
#define CUSHIM_EACH_5_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_4_(f, __VA_ARGS__))
#define CUSHIM_EACH_6_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_5_(f, __VA_ARGS__))
#define CUSHIM_EACH_7_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_6_(f, __VA_ARGS__))
#define CUSHIM_EACH_8_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_7_(f, __VA_ARGS__))
#define CUSHIM_EACH_9_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_8_(f, __VA_ARGS__))
#define CUSHIM_EACH_10_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_9_(f, __VA_ARGS__))
#define CUSHIM_EACH_11_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_10_(f, __VA_ARGS__))
#define CUSHIM_EACH_12_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_11_(f, __VA_ARGS__))
#define CUSHIM_EACH_13_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_12_(f, __VA_ARGS__))
#define CUSHIM_EACH_14_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_13_(f, __VA_ARGS__))
#define CUSHIM_EACH_15_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_14_(f, __VA_ARGS__))
#define CUSHIM_EACH_16_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_15_(f, __VA_ARGS__))
#define CUSHIM_EACH_17_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_16_(f, __VA_ARGS__))
#define CUSHIM_EACH_18_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_17_(f, __VA_ARGS__))
#define CUSHIM_EACH_19_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_18_(f, __VA_ARGS__))
#define CUSHIM_EACH_20_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_19_(f, __VA_ARGS__))
#define CUSHIM_EACH_21_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_20_(f, __VA_ARGS__))
#define CUSHIM_EACH_22_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_21_(f, __VA_ARGS__))
#define CUSHIM_EACH_23_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_22_(f, __VA_ARGS__))
#define CUSHIM_EACH_24_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_23_(f, __VA_ARGS__))
#define CUSHIM_EACH_25_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_24_(f, __VA_ARGS__))
#define CUSHIM_EACH_26_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_25_(f, __VA_ARGS__))
#define CUSHIM_EACH_27_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_26_(f, __VA_ARGS__))
#define CUSHIM_EACH_28_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_27_(f, __VA_ARGS__))
#define CUSHIM_EACH_29_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_28_(f, __VA_ARGS__))
#define CUSHIM_EACH_30_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_29_(f, __VA_ARGS__))
#define CUSHIM_EACH_31_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_30_(f, __VA_ARGS__))
#define CUSHIM_EACH_32_(f, x, ...) f(x), CUSHIM_RESCAN_(CUSHIM_EACH_31_(f, __VA_ARGS__))

#endif
