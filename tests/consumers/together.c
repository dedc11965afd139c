/* Links the static library with the drop-in. Given a driver of CUDA 12.0, it prints that driver's
 * file, and leaks a context for the fake to report. */
#include <cuda_shim.h>
#include <cushim_driver.h>
#include <stdio.h>

int main(void) {
    cushim_context *context;
    CUSHIM_CHECK(cushim_device_primary_context(0, &context));
    /* The second came with CUDA 12.4. */
    if (!cushim_dropin_has_symbol("cuInit") || cushim_dropin_has_symbol("cuFuncGetParamInfo")) return 1;
    puts(cushim_dropin_driver_path());
    return 0;
}
