/* Prints the driver's version and its devices. */
#include "driver.h"

int main(void) {
    int version, count, status = cuInit(0);
    if (status != 0) return status;
    EXPECT(cuDriverGetVersion(&version) == 0 && cuDeviceGetCount(&count) == 0);
    printf("%d\n", version);
    for (int device = 0; device < count; device++) {
        char name[64];
        int major, minor;
        size_t memory;
        EXPECT(cuDeviceGetName(name, sizeof name, device) == 0);
        EXPECT(cuDeviceComputeCapability(&major, &minor, device) == 0);
        EXPECT(cuDeviceTotalMem_v2(&memory, device) == 0);
        printf("%s %d.%d %zu\n", name, major, minor, memory);
    }
    return 0;
}
