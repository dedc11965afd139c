//! What Linux says about NVIDIA's kernel module. Elsewhere, and in some containers, it says nothing.

use std::fs;

/// The loaded module's release, such as `580.65.06`.
pub fn release() -> Option<String> {
    release_in(&fs::read_to_string("/proc/driver/nvidia/version").ok()?).map(str::to_owned)
}

/// How many GPUs the module drives, whichever of them this process may see.
pub fn gpus() -> Option<usize> {
    Some(fs::read_dir("/proc/driver/nvidia/gpus").ok()?.count())
}

fn release_in(text: &str) -> Option<&str> {
    text.lines().next()?.split_whitespace().find(|word| is_release(word))
}

pub fn is_release(word: &str) -> bool {
    word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::release_in;

    #[test]
    fn release_is_read_from_both_kinds_of_module_and_is_not_the_compilers() {
        let closed =
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.78  Sun Apr 14 2024\nGCC 11.4.0";
        let open =
            "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.65.06  Release Build";
        assert_eq!(release_in(closed), Some("550.78"));
        assert_eq!(release_in(open), Some("580.65.06"));
        assert_eq!(release_in("NVRM version: unknown\nGCC 11.4.0"), None);
    }
}
