//! Finds the copies of a library that are in the process under a name that a packager gave them.
//!
//! No other library is opened to ask it, since that could run its initialisers out of turn.

use std::path::{Path, PathBuf};

use super::Description;

/// The files, in the order in which they were loaded.
#[cfg(target_os = "linux")]
pub(super) fn copies(library: &Description) -> Vec<PathBuf> {
    use super::description::Signature;
    super::mapped::files_where(|object| {
        has_tagged_name(library, object.path)
            || match library.signature {
                Signature::Symbols(symbols) => symbols.iter().all(|name| object.mentions(name)),
                Signature::Version(start) => object.defines_version(start),
            }
    })
}

#[cfg(windows)]
pub(super) fn copies(library: &Description) -> Vec<PathBuf> {
    let mut files = super::system::files_in_process();
    files.retain(|path| has_tagged_name(library, path));
    files
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(super) fn copies(_: &Description) -> Vec<PathBuf> {
    Vec::new()
}

/// Whether the name is the library's own with a hash in it, as the tools that repair Python wheels
/// write it: `libcudart-d0da41ae.so.12`.
#[cfg(any(target_os = "linux", windows))]
fn has_tagged_name(library: &Description, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_hash = |tag: &str| tag.len() >= 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit());
    let tags = |own: &str| {
        let tagged = name.split('.').next()?.strip_prefix(own.split('.').next()?)?;
        tagged.strip_prefix('-')
    };
    let mut names = library.names.iter();
    names.any(|own| tags(own).is_some_and(|tags| tags.split('-').all(is_hash)))
}
