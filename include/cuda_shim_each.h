/* What CUSHIM_ARGS and CUSHIM_SIZES are made of. Include cuda_shim.h; none of this is API. */
#ifndef CUDA_SHIM_EACH_H
#define CUDA_SHIM_EACH_H

/* The number of its arguments, from 1 to 32. */
#define CUSHIM_COUNT_(...)                                                                        \
    CUSHIM_33RD_(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16, \
                 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define CUSHIM_33RD_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, \
                     aa, bb, cc, dd, ee, ff, count, ...)                                           \
    count

/* f(x) for each x, with commas between. */
#define CUSHIM_EACH_(f, ...) CUSHIM_EACH_OF_(CUSHIM_COUNT_(__VA_ARGS__))(f, __VA_ARGS__)
#define CUSHIM_EACH_OF_(count) CUSHIM_EACH_NAMED_(count)
#define CUSHIM_EACH_NAMED_(count) CUSHIM_EACH_##count
#define CUSHIM_EACH_1(f, x) f(x)
#define CUSHIM_EACH_2(f, x, ...) f(x), CUSHIM_EACH_1(f, __VA_ARGS__)
#define CUSHIM_EACH_3(f, x, ...) f(x), CUSHIM_EACH_2(f, __VA_ARGS__)
#define CUSHIM_EACH_4(f, x, ...) f(x), CUSHIM_EACH_3(f, __VA_ARGS__)
#define CUSHIM_EACH_5(f, x, ...) f(x), CUSHIM_EACH_4(f, __VA_ARGS__)
#define CUSHIM_EACH_6(f, x, ...) f(x), CUSHIM_EACH_5(f, __VA_ARGS__)
#define CUSHIM_EACH_7(f, x, ...) f(x), CUSHIM_EACH_6(f, __VA_ARGS__)
#define CUSHIM_EACH_8(f, x, ...) f(x), CUSHIM_EACH_7(f, __VA_ARGS__)
#define CUSHIM_EACH_9(f, x, ...) f(x), CUSHIM_EACH_8(f, __VA_ARGS__)
#define CUSHIM_EACH_10(f, x, ...) f(x), CUSHIM_EACH_9(f, __VA_ARGS__)
#define CUSHIM_EACH_11(f, x, ...) f(x), CUSHIM_EACH_10(f, __VA_ARGS__)
#define CUSHIM_EACH_12(f, x, ...) f(x), CUSHIM_EACH_11(f, __VA_ARGS__)
#define CUSHIM_EACH_13(f, x, ...) f(x), CUSHIM_EACH_12(f, __VA_ARGS__)
#define CUSHIM_EACH_14(f, x, ...) f(x), CUSHIM_EACH_13(f, __VA_ARGS__)
#define CUSHIM_EACH_15(f, x, ...) f(x), CUSHIM_EACH_14(f, __VA_ARGS__)
#define CUSHIM_EACH_16(f, x, ...) f(x), CUSHIM_EACH_15(f, __VA_ARGS__)
#define CUSHIM_EACH_17(f, x, ...) f(x), CUSHIM_EACH_16(f, __VA_ARGS__)
#define CUSHIM_EACH_18(f, x, ...) f(x), CUSHIM_EACH_17(f, __VA_ARGS__)
#define CUSHIM_EACH_19(f, x, ...) f(x), CUSHIM_EACH_18(f, __VA_ARGS__)
#define CUSHIM_EACH_20(f, x, ...) f(x), CUSHIM_EACH_19(f, __VA_ARGS__)
#define CUSHIM_EACH_21(f, x, ...) f(x), CUSHIM_EACH_20(f, __VA_ARGS__)
#define CUSHIM_EACH_22(f, x, ...) f(x), CUSHIM_EACH_21(f, __VA_ARGS__)
#define CUSHIM_EACH_23(f, x, ...) f(x), CUSHIM_EACH_22(f, __VA_ARGS__)
#define CUSHIM_EACH_24(f, x, ...) f(x), CUSHIM_EACH_23(f, __VA_ARGS__)
#define CUSHIM_EACH_25(f, x, ...) f(x), CUSHIM_EACH_24(f, __VA_ARGS__)
#define CUSHIM_EACH_26(f, x, ...) f(x), CUSHIM_EACH_25(f, __VA_ARGS__)
#define CUSHIM_EACH_27(f, x, ...) f(x), CUSHIM_EACH_26(f, __VA_ARGS__)
#define CUSHIM_EACH_28(f, x, ...) f(x), CUSHIM_EACH_27(f, __VA_ARGS__)
#define CUSHIM_EACH_29(f, x, ...) f(x), CUSHIM_EACH_28(f, __VA_ARGS__)
#define CUSHIM_EACH_30(f, x, ...) f(x), CUSHIM_EACH_29(f, __VA_ARGS__)
#define CUSHIM_EACH_31(f, x, ...) f(x), CUSHIM_EACH_30(f, __VA_ARGS__)
#define CUSHIM_EACH_32(f, x, ...) f(x), CUSHIM_EACH_31(f, __VA_ARGS__)

#endif
