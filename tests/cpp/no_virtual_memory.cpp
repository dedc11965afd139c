// These tests always run on a fake whose device has neither virtual memory nor sharing.
#include "test.hpp"

TEST(missing_virtual_memory_and_sharing_are_told_beforehand_and_named) {
    const auto context = cushim::device(0).primary_context();
    using cushim::feature;
    for (feature lacked : {feature::virtual_memory, feature::memory_sharing, feature::pool_sharing}) {
        EXPECT(!context.device().supports(lacked));
    }
    EXPECT_THROWS(CUSHIM_ERROR_UNSUPPORTED, "virtual memory", cushim::reservation(context, 1));
    EXPECT_THROWS(CUSHIM_ERROR_UNSUPPORTED, "virtual memory", cushim::growing_buffer<int>(context, 1));
    EXPECT_THROWS(CUSHIM_ERROR_UNSUPPORTED, NO_SHARING("memory"), cushim::physical_memory::import_fd(context, 0, 1));
    EXPECT_THROWS(CUSHIM_ERROR_UNSUPPORTED, NO_SHARING("pools"), cushim::pool::import_fd(context, 0));
}
