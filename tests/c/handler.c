/* The macros, in a project with its own error handler. */
#define CUSHIM_ERROR_HANDLER remember
#include "fixture.h"

#include <setjmp.h>

static cushim_failure latest;
static int reports, evaluations, line;
static jmp_buf *escape;

static void remember(const cushim_failure *failure) {
    latest = *failure;
    reports++;
    if (escape) longjmp(*escape, 1);
}

static int counted(int status) { return evaluations++, status; }

static int try_all(int own, int driver, int runtime) {
    line = __LINE__ + 1;
    CUSHIM_TRY(counted(own));
    CUSHIM_TRY_DRIVER(counted(driver));
    CUSHIM_TRY_RUNTIME(counted(runtime));
    return 12345;
}

TEST(try_evaluates_once_reports_and_returns) {
    EQUAL(try_all(0, 0, 0), 12345);
    EXPECT(evaluations == 3 && reports == 0);

    EQUAL(try_all(0, OUT_OF_MEMORY, 0), OUT_OF_MEMORY);
    EXPECT(evaluations == 5 && reports == 1 && latest.line == line + 1 && !latest.is_fatal);
    EQUAL(strcmp(latest.call, "counted(driver)"), 0);
    HAS(latest.file, "handler.c");
    HAS(latest.message, "CUDA_ERROR_OUT_OF_MEMORY");

    EQUAL(try_all(0, 0, ILLEGAL_ADDRESS), ILLEGAL_ADDRESS);
    EXPECT(evaluations == 8 && reports == 2 && latest.line == line + 2 && latest.is_fatal);
    HAS(latest.message, "cudaErrorIllegalAddress");
    HAS(latest.message, "only a new process");

    EQUAL(try_all(CUSHIM_ERROR_IO, 0, 0), CUSHIM_ERROR_IO);
    EXPECT(!strcmp(latest.message, "CUSHIM_ERROR_IO") && !latest.is_fatal);
}

TEST(report_gives_the_status_and_goes_on) {
    EQUAL(CUSHIM_REPORT(cushim_stream_synchronize(NULL)), CUSHIM_ERROR_INVALID_ARGUMENT);
    HAS(latest.message, "`stream` is null");
    EQUAL(CUSHIM_REPORT_DRIVER(counted(NOT_FOUND)), NOT_FOUND);
    EQUAL(CUSHIM_REPORT_RUNTIME(counted(0)), 0);
    EXPECT(evaluations == 2 && reports == 2 && latest.status == NOT_FOUND);
    EXPECT(!cushim_check_driver(0) && !cushim_check_runtime(0));
}

TEST(handler_can_keep_check_from_exiting) {
    static jmp_buf here;
    escape = &here;
    if (!setjmp(here)) CUSHIM_CHECK(counted(CUSHIM_ERROR_IO));
    if (!setjmp(here)) CUSHIM_CHECK_DRIVER(counted(1));
    HAS(latest.message, "CUDA_ERROR_INVALID_VALUE");
    if (!setjmp(here)) CUSHIM_CHECK_RUNTIME(counted(1));
    HAS(latest.message, "cudaErrorInvalidValue");
    EXPECT(evaluations == 3 && reports == 3);
}
