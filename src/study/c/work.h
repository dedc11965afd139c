/* The sequences of launches of work.rs, for the callers in C. */
#ifndef STUDY_WORK_H
#define STUDY_WORK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRY(call)                   \
    do {                            \
        int failed_ = (call);       \
        if (failed_) return failed_; \
    } while (0)

/* The functions below are inlined, so that their function pointers become direct calls. */
#ifdef _MSC_VER
#define INLINE static __forceinline
#else
#ifdef _MSC_VER
#define INLINE static __forceinline
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#endif

enum { THREADS = 32, FAN_WIDTH = 4 };
enum { EMPTY0, EMPTY4, EMPTY16, CHANGING, NEVER_REPEATING, CHAIN, RESIZING, NOVEL };

struct work {
    uint32_t shape, launches, waits;
    uint64_t run;
    uint64_t buffers[2];
    void *kernels[2];
};

struct fan {
    uint64_t to[2 * FAN_WIDTH], from[2 * FAN_WIDTH];
    uint32_t repeats;
};

struct pattern {
    uint32_t sequences, times, launches, turns;
    uint64_t buffers[2];
};

typedef int launch_fn(void *sink, void *kernel, uint32_t blocks, void **args, size_t count);

INLINE int issue(const struct work *work, launch_fn *launch, void *sink) {
    const uint32_t launches = work->launches;
    const uint64_t run = work->run, first = work->buffers[0], second = work->buffers[1];
    void *const kernel = work->kernels[0];
    uint64_t a = first, b = second;
    uint32_t c = 0, threads = THREADS;
    float d = 1;
    void *four[] = {&a, &b, &c, &d}, *mix[] = {&a, &b, &c, &threads};
    switch (work->shape) {
    case EMPTY0:
        for (uint32_t i = 0; i < launches; i++) TRY(launch(sink, kernel, 1, NULL, 0));
        break;
    case EMPTY4:
        for (uint32_t i = 0; i < launches; i++) {
            c = i;
            TRY(launch(sink, kernel, 1, four, 4));
        }
        break;
    case EMPTY16: {
        uint32_t values[16];
        void *args[16];
        for (int j = 0; j < 16; j++) args[j] = &values[j];
        for (uint32_t i = 0; i < launches; i++) {
            for (int j = 0; j < 16; j++) values[j] = i;
            TRY(launch(sink, kernel, 1, args, 16));
        }
        break;
    }
    case CHANGING:
        for (uint32_t i = 0; i < launches; i++) {
            c = i + (uint32_t)run;
            a = first + c % THREADS * 4;
            b = second + c % THREADS * 4;
            d = (uint16_t)c;
            TRY(launch(sink, kernel, 1, four, 4));
        }
        break;
    case RESIZING:
        for (uint32_t i = 0; i < launches; i++) {
            c = i + (uint32_t)run;
            a = first + c % THREADS * 4;
            b = second + c % THREADS * 4;
            d = (uint16_t)c;
            TRY(launch(sink, kernel, 1 + c % 8, four, 4));
        }
        break;
    case NEVER_REPEATING:
        for (uint32_t i = 0; i < launches; i++) {
            c = i;
            TRY(launch(sink, work->kernels[run >> i % 64 & 1], 1, four, 4));
        }
        break;
    case NOVEL: {
        const uint64_t spelling = (run + 1) * UINT64_C(0x9e3779b97f4a7c15);
        for (uint32_t i = 0; i < launches; i++) {
            c = i + launches * (uint32_t)run;
            a = first + c % 31 * 4;
            b = second + c % 31 * 4;
            d = (uint16_t)c;
            TRY(launch(sink, work->kernels[spelling >> i % 64 & 1], 1 + c % 7, four, 4));
        }
        break;
    }
    case CHAIN:
        for (uint32_t i = 0; i < launches; i++) {
            a = i % 2 ? second : first;
            b = i % 2 ? first : second;
            c = i;
            TRY(launch(sink, kernel, 1, mix, 4));
        }
        break;
    }
    return 0;
}

/* Issues a run of a pattern of misses. `submit` ends each sequence, unless it is NULL. */
INLINE int issue_pattern(const struct pattern *pattern, void *const *kernels, launch_fn *launch,
                         void *sink, int (*submit)(void *sink, void *stream), void *stream) {
    uint64_t a = pattern->buffers[0], b = pattern->buffers[1];
    uint32_t c = 0;
    float d = 1;
    void *four[] = {&a, &b, &c, &d};
    for (uint32_t turn = 0; turn < pattern->turns; turn++) {
        for (uint32_t sequence = 0; sequence < pattern->sequences; sequence++) {
            for (uint32_t time = 0; time < pattern->times; time++) {
                for (uint32_t i = 0; i < pattern->launches; i++, c++) {
                    TRY(launch(sink, kernels[sequence], 1, four, 4));
                }
                if (submit) TRY(submit(sink, stream));
            }
        }
    }
    return 0;
}

/* Launches one of a fan's eight kernels. */
INLINE int issue_of_fan(const struct fan *fan, uint32_t index, launch_fn *launch, void *sink,
                        void *kernel) {
    uint64_t to = fan->to[index], from = fan->from[index];
    uint32_t threads = THREADS;
    void *args[] = {&to, &from, &index, &threads};
    return launch(sink, kernel, 1, args, 4);
}

#endif
