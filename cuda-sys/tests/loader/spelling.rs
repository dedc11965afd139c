//! The tests are written with Linux's names for files and variables. This gives each system's own.

/// Earlier rows are applied first.
const ON_WINDOWS: &[(&str, &str)] = &[
    ("libcuda.so.1", "nvcuda.dll"),
    ("libcudart.so.12", "cudart64_12.dll"),
    ("libcudart.so.13", "cudart64_13.dll"),
    ("libnvrtc.so.12", "nvrtc64_120_0.dll"),
    ("libnvrtc.so.13", "nvrtc64_130_0.dll"),
    ("libnvrtc-builtins.so.13.0", "nvrtc-builtins64_130.dll"),
    ("libnvJitLink.so.12", "nvJitLink_120_0.dll"),
    ("libnvJitLink.so.13", "nvJitLink_130_0.dll"),
    ("libcuda-9335f6a2.so.1", "nvcuda-9335f6a2.dll"),
    ("libcudart-", "cudart64_12-"),
    ("lib/python3.12/site-packages", "Lib/site-packages"),
    ("lib/python3.9/site-packages", "Lib/site-packages"),
    ("cu13/lib", "cu13/bin/x86_64"),
    ("cuda_runtime/lib", "cuda_runtime/bin"),
    ("cuda_nvrtc/lib", "cuda_nvrtc/bin"),
    ("nvjitlink/lib", "nvjitlink/bin"),
    ("conda/lib", "conda/Library/bin"),
    ("lib64", "bin"),
    ("LD_LIBRARY_PATH", "PATH"),
];

pub fn native(text: &str) -> String {
    let rows = ON_WINDOWS.iter().filter(|_| cfg!(windows));
    rows.fold(text.to_owned(), |text, (linux, windows)| text.replace(linux, windows))
}
