/* Keeps cuda_shim.dll loaded, since the driver may call into it after a FreeLibrary. */
#include <windows.h>

BOOL WINAPI DllMain(HINSTANCE library, DWORD event, void *reserved) {
    const DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    (void)reserved;
    return event != DLL_PROCESS_ATTACH || GetModuleHandleExW(flags, (const wchar_t *)library, &library);
}
