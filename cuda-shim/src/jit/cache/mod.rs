//! The cache on disk: a file for each request, named by its hash.
//!
//! An entry lists the files that its compile depended on, and counts only while they are as they
//! were. It is renamed into place whole and has a checksum, so there are no locks. Whatever goes
//! wrong here is a miss.

mod bound;
mod dependencies;
mod entry;
#[cfg(windows)]
mod file_info;
mod files;
mod folder;
mod preprocessor;
mod route;

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cuda_sys::internal::{is_privileged, trusted_variable};
use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

pub(super) use self::dependencies::Dependencies;
use self::files::{Found, Verdict};
use self::folder::Folder;
use super::compiled::Product;
use super::compiler::Compiler;
use super::options::Effects;
use super::text::bytes_of;
use crate::Result;
use crate::error::refuse;

const DEFAULT_LIMIT: u64 = 1 << 30;
/// An entry's time is that of its last use, to within this. Most hits then write nothing.
const TOUCH_AFTER: Duration = Duration::from_secs(3600);

type Hash = [u8; 32];

/// A hash of byte strings, each of which is told from the next.
#[derive(Clone, Default)]
pub(super) struct Key(Sha256);

impl Key {
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    pub fn add_all(&mut self, list: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        list.into_iter().for_each(|bytes| self.add(bytes));
        // No string has this length.
        self.0.update(u64::MAX.to_le_bytes());
    }
}

/// What the program chose. The environment has the rest.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub folder: Option<PathBuf>,
    pub limit: Option<u64>,
}

impl Settings {
    /// The place of the request that `describe` adds to the key, or why it has none.
    #[track_caller]
    pub fn slot(
        &self,
        compiler: &Compiler,
        effects: &Effects,
        describe: impl FnOnce(&mut Key),
    ) -> Result<Result<Slot, String>> {
        let limit = match self.limit {
            Some(limit) => limit,
            None => limit_in_environment()?,
        };
        Ok(self.start(limit, compiler, effects).map(|(folder, mut key)| {
            describe(&mut key);
            Slot { folder, limit, key: key.0.finalize().into() }
        }))
    }

    fn start(
        &self,
        limit: u64,
        compiler: &Compiler,
        effects: &Effects,
    ) -> Result<(Folder, Key), String> {
        if limit == 0 {
            return Err("the cache is turned off".into());
        }
        effects.not_cacheable.clone().map_or(Ok(()), Err)?;
        let mut key = compiler.identity.clone().ok_or("the compiler's file is not known")?;
        let here = effects.has_debug_info.then(env::current_dir).transpose();
        key.add(bytes_of(
            &here.map_err(|error| format!("no current folder: {error}"))?.unwrap_or_default(),
        ));
        let folder = self.folder.clone().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.or_else(|| trusted_variable("CUSHIM_CACHE_DIR").map(PathBuf::from));
        let folder = folder.or_else(users_folder).ok_or("the user has no cache folder")?;
        Ok((Folder::under(folder), key))
    }
}

/// It comes from the environment, which a privileged process can't trust.
fn users_folder() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok().filter(|_| !is_privileged())?.cache_dir();
    base.is_absolute().then(|| base.join("cuda-shim"))
}

#[track_caller]
fn limit_in_environment() -> Result<u64> {
    const VARIABLE: &str = "CUSHIM_CACHE_LIMIT";
    let Some(value) = trusted_variable(VARIABLE) else { return Ok(DEFAULT_LIMIT) };
    match value.to_str().and_then(size) {
        Some(limit) => Ok(limit),
        None => refuse!(
            InvalidArgument,
            VARIABLE,
            "{value:?} is not a size; write one like 500M or 2G, or 0 to turn the cache off"
        ),
    }
}

fn size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = unit.trim_start();
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit)?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

/// One request's place in the cache.
pub(super) struct Slot {
    folder: Folder,
    limit: u64,
    key: Hash,
}

impl Slot {
    pub fn get(&self) -> Option<Product> {
        let (bytes, modified) = self.folder.read(&self.key)?;
        let (product, mut found) = entry::decode(bytes, &self.key)?;
        let now = SystemTime::now();
        // A folder that can't be written still gives hits.
        match files::compare(&mut found, now) {
            Verdict::Changed => return None,
            Verdict::Restamped => _ = self.put(&product, found),
            Verdict::Same if now.duration_since(modified).is_ok_and(|age| age < TOUCH_AFTER) => {}
            Verdict::Same => _ = self.folder.touch(&self.key, now),
        }
        Some(product)
    }

    pub fn put(&self, product: &Product, found: Vec<Found>) -> Result<(), String> {
        let head = entry::head(&self.key, product, &found);
        let size = (head.len() + product.image.len()) as u64;
        if !bound::fits(size, self.limit) {
            return Err(format!("it has {size} bytes, too many for a cache of {}", self.limit));
        }
        let write = || {
            let mut file = self.folder.temporary()?;
            file.write_all(&head)?;
            file.write_all(&product.image)?;
            let path = self.folder.entry(&self.key);
            file.persist(&path)?;
            // An entry that is not counted would escape the bound.
            bound::count(&self.folder, size, self.limit)
                .inspect_err(|_| _ = std::fs::remove_file(path))
        };
        write().map_err(|error| self.folder.complaint(&error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_binary_units_and_nothing_else_is_one() {
        let sizes = ["0", "4096", "3k", "500M", " 2 GiB ", "1TB"].map(size);
        assert_eq!(sizes, [0, 4096, 3 << 10, 500 << 20, 2 << 30, 1 << 40].map(Some));
        assert_eq!(["off", "-1", "1.5G", "G", "2X", "99999999999T"].map(size), [None; 6]);
    }

    #[test]
    fn moving_a_byte_between_strings_or_lists_changes_the_key() {
        let hash = |lists: &[&[&str]]| {
            let mut key = Key::default();
            lists.iter().for_each(|list| key.add_all(*list));
            key.0.finalize()
        };
        assert_ne!(hash(&[&["ab", "c"]]), hash(&[&["a", "bc"]]));
        assert_ne!(hash(&[&["a"], &["b"]]), hash(&[&["a", "b"], &[]]));
    }
}
