// The statuses of a program's own NVRTC and nvJitLink calls.
#include "test.hpp"

TEST(compiler_statuses_are_not_taken_for_the_drivers) {
    cushim::check_nvrtc(0);
    cushim::check_nvjitlink(0);
    // To the driver, 2 is out of memory and 4 is a process that is exiting.
    EXPECT_THROWS(CUSHIM_ERROR_NVRTC, "NVRTC_ERROR_PROGRAM_CREATION_FAILURE (2)", cushim::check_nvrtc(2));
    EXPECT_THROWS(CUSHIM_ERROR_NVJITLINK, "NVJITLINK_ERROR_PTX_COMPILE (4)", cushim::check_nvjitlink(4));
    EXPECT(std::strcmp(cushim_status_name(CUSHIM_ERROR_NVRTC), "CUSHIM_ERROR_NVRTC") == 0);
}
