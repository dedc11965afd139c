/* Questions for libcushim_driver.a, the drop-in for -lcuda. A program that only calls the driver
 * does not need this header. It is C99 and C++, and needs no CUDA header.
 *
 * Any thread may make these calls at any time, in static constructors and at exit too; but they
 * wait while another thread is in dlopen. None of them calls cuInit. A status is a CUresult, and a
 * string lasts as long as the library does.
 */
#ifndef CUSHIM_DRIVER_H
#define CUSHIM_DRIVER_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Finds and loads the driver, as the first driver call would. It gives 0,
/// CUDA_ERROR_STUB_LIBRARY (34) or CUDA_ERROR_SHARED_OBJECT_INIT_FAILED (303). After a failure it
/// searches again, which driver calls don't.
int cushim_dropin_load(void);

/// Loads the driver from `path`, whose code is trusted as a linked library's is. It works after a
/// failed search too. A process should have one driver, so it gives 303 if another file is in use,
/// is already in the process, or is named by CUDA_SYS_DRIVER. A file that can't be used gives 303
/// too, a link stub 34, and a null or empty path CUDA_ERROR_INVALID_VALUE (1). On Windows the path is
/// UTF-8.
int cushim_dropin_load_from(const char *path);

/// The file of the driver in use, with links followed, or null if there is none yet.
const char *cushim_dropin_driver_path(void);

/// Whether there is a driver, and it exports exactly `name`, such as "cuMemAlloc_v2".
bool cushim_dropin_has_symbol(const char *name);

/// `cushim_dropin_has_symbol` for the symbol that your cuda.h means by a function, as in
/// `CUSHIM_DROPIN_HAS(cuCtxCreate)`.
#define CUSHIM_DROPIN_HAS(function) cushim_dropin_has_symbol(CUSHIM_DROPIN_NAME_(function))
#define CUSHIM_DROPIN_NAME_(symbol) #symbol

/// Why this thread last had a driver call refused, a load fail or a symbol missing; "" if it never
/// has. As with errno, a success does not clear it. A status from the driver itself doesn't set it.
const char *cushim_dropin_error_message(void);

#ifdef __cplusplus
}
#endif

#endif
