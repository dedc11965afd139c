//! The folders and links on the way to a file.
//!
//! An old file can be swapped for another old one by moving a folder or a link above it. Neither
//! file's own times show that, so each step of the way is looked at too.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::files::{self, Stamp, changed, unreadable};

/// More links in a row than the system follows.
const LONGEST_CHAIN: u32 = 64;

pub(super) struct Routes {
    /// When the compile began.
    start: Stamp,
    /// The folders that were known then, and what was at each.
    folders: Vec<(PathBuf, Stamp)>,
    /// Whether something is at each path that has been looked at.
    exists: HashMap<OsString, bool>,
}

impl Routes {
    /// Call this after `start`, and before the compile reads from `folders`.
    pub fn watch<'a>(start: Stamp, folders: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut routes = Self { start, folders: Vec::new(), exists: HashMap::new() };
        for folder in folders.flat_map(|folder| folder.ancestors()) {
            if routes.at_start(folder).is_none()
                && let Ok(about) = fs::symlink_metadata(folder)
            {
                routes.folders.push((folder.into(), Stamp::of(folder, &about)));
            }
        }
        routes
    }

    /// The first part of `path` that is missing. It fails if a part may have been replaced.
    pub fn first_gap(&mut self, path: &Path) -> Result<Option<PathBuf>, String> {
        self.follow(path, 0)
    }

    /// For a gap: a folder from which something may have gone since the start, and left that gap.
    pub fn may_have_lost(&mut self, gap: &Path) -> Result<Option<PathBuf>, String> {
        let mut gap = gap.to_owned();
        for _ in 0..LONGEST_CHAIN {
            if self.has_changed(&parent_of(&gap))? {
                return Ok(Some(parent_of(&gap)));
            }
            // A link that leads nowhere has a gap of its own.
            let Ok(target) = target_of(&gap) else { break };
            gap = self.first_gap(&target)?.ok_or_else(|| changed(&target))?;
        }
        Ok(None)
    }

    fn follow(&mut self, path: &Path, links: u32) -> Result<Option<PathBuf>, String> {
        if self.exists.get(path.as_os_str()) == Some(&true) {
            return Ok(None);
        }
        if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty())
            && let Some(gap) = self.follow(parent, links)?
        {
            return Ok(Some(gap));
        }
        if !self.exists.contains_key(path.as_os_str()) {
            let exists = files::look(path).map_err(unreadable(path))?.is_some();
            if exists {
                let about = fs::symlink_metadata(path).map_err(unreadable(path))?;
                if self.may_be_replaced(path, &about)? {
                    return Err(changed(path));
                }
                if about.is_symlink() && links < LONGEST_CHAIN {
                    self.follow(&target_of(path).map_err(unreadable(path))?, links + 1)?;
                }
            }
            self.exists.insert(path.into(), exists);
        }
        Ok((!self.exists[path.as_os_str()]).then(|| path.into()))
    }

    /// Putting a folder at a path changes both it and its parent. So does unrelated work in the two,
    /// which can be told apart only if the folder is known to have been there at the start.
    fn may_be_replaced(&self, path: &Path, about: &Metadata) -> Result<bool, String> {
        let stamp = Stamp::of(path, about);
        // A root, `.` and `..` are not names that a folder can be moved to.
        if stamp.is_before(self.start) || path.file_name().is_none() {
            return Ok(false);
        }
        let is_same = self.at_start(path).is_some_and(|then| then.is_same_file(stamp));
        let has_stayed = is_same && !stamp.may_have_moved();
        Ok(about.is_symlink() || (!has_stayed && self.has_changed(&parent_of(path))?))
    }

    fn has_changed(&self, folder: &Path) -> Result<bool, String> {
        let about = files::look(folder).map_err(unreadable(folder))?;
        Ok(about.is_some_and(|about| !Stamp::of(folder, &about).is_before(self.start)))
    }

    fn at_start(&self, folder: &Path) -> Option<Stamp> {
        self.folders.iter().find(|(known, _)| known == folder).map(|(_, stamp)| *stamp)
    }
}

fn parent_of(path: &Path) -> PathBuf {
    Path::new(".").join(path.parent().unwrap_or(path))
}

/// It has no `/` at its end, after which the system would step through a further link unseen.
fn target_of(link: &Path) -> io::Result<PathBuf> {
    Ok(link.parent().unwrap_or(link).join(fs::read_link(link)?).components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a change to a tree in which `top/lib` is searched, and follows `top/lib/sub/a.h`. It
    /// gives the part that is then in doubt.
    fn doubted_after(change: impl FnOnce(&Tree)) -> Option<&'static str> {
        let tree = Tree::new();
        let mut routes = tree.watch();
        change(&tree);
        let complaint = routes.first_gap(&tree.path("top/lib/sub/a.h")).err()?;
        let mut parts = ["top", "top/lib", "top/lib/sub"].into_iter();
        Some(parts.find(|part| complaint == changed(&tree.path(part))).expect(&complaint))
    }

    struct Tree(tempfile::TempDir);

    impl Tree {
        fn new() -> Self {
            let tree = Self(tempfile::tempdir().unwrap());
            for folder in ["top/lib/sub", "spare/lib/sub"] {
                fs::create_dir_all(tree.path(folder)).unwrap();
                tree.add(&format!("{folder}/a.h"));
            }
            tree
        }

        fn watch(&self) -> Routes {
            Routes::watch(next_tick(), [self.path("top/lib")].iter())
        }

        #[cfg(unix)]
        fn link(&self, name: &str, target: &str) {
            std::os::unix::fs::symlink(target, self.path("new")).unwrap();
            fs::rename(self.path("new"), self.path(name)).unwrap();
        }

        fn path(&self, name: &str) -> PathBuf {
            self.0.path().join(name)
        }

        fn add(&self, name: &str) {
            fs::write(self.path(name), "").unwrap();
        }

        fn exchange(&self, one: &str, other: &str) {
            for (from, to) in [(one, "aside"), (other, one), ("aside", other)] {
                fs::rename(self.path(from), self.path(to)).unwrap();
            }
        }
    }

    fn next_tick() -> Stamp {
        let now = || {
            let file = tempfile::NamedTempFile::new().unwrap();
            Stamp::of(file.path(), &file.as_file().metadata().unwrap())
        };
        let before = now();
        std::iter::repeat_with(now).find(|stamp| before.is_before(*stamp)).unwrap()
    }

    #[test]
    fn folder_that_was_swapped_is_doubted_even_if_it_then_gained_a_file() {
        for (folder, spare) in
            [("top", "spare"), ("top/lib", "spare/lib"), ("top/lib/sub", "spare/lib/sub")]
        {
            assert_eq!(doubted_after(|tree| tree.exchange(folder, spare)), Some(folder));
            let and_marked = |tree: &Tree| {
                tree.exchange(folder, spare);
                tree.add(&format!("{folder}/done"));
            };
            assert_eq!(doubted_after(and_marked), Some(folder));
        }
    }

    #[test]
    fn folder_that_was_swapped_and_put_back_is_doubted() {
        let twice = |tree: &Tree| (0..2).for_each(|_| tree.exchange("top/lib", "spare/lib"));
        assert_eq!(doubted_after(twice), Some("top/lib"));
    }

    #[test]
    #[cfg(unix)]
    fn link_behind_a_link_is_seen_however_the_first_is_written() {
        for target in ["current", "current/", "current/.", "./current//"] {
            let tree = Tree::new();
            tree.link("current", "top");
            tree.link("include", target);
            let mut routes = tree.watch();
            tree.link("current", "spare");
            let found = routes.first_gap(&tree.path("include/lib/sub/a.h"));
            assert_eq!(found, Err(changed(&tree.path("current"))), "{target}");
        }
    }

    #[test]
    #[cfg(unix)]
    fn loss_behind_a_link_is_seen() {
        let tree = Tree::new();
        tree.link("a.h", "top/lib/sub/a.h");
        tree.link("b.h", "spare/lib/sub/b.h");
        let mut routes = tree.watch();
        fs::remove_file(tree.path("top/lib/sub/a.h")).unwrap();
        assert_eq!(routes.may_have_lost(&tree.path("a.h")), Ok(Some(tree.path("top/lib/sub"))));
        assert_eq!(routes.may_have_lost(&tree.path("b.h")), Ok(None));
    }

    #[test]
    fn folders_that_only_gained_files_are_trusted() {
        let above = |tree: &Tree| ["b", "top/b", "top/lib/b"].iter().for_each(|it| tree.add(it));
        assert_eq!(doubted_after(above), None);
        assert_eq!(doubted_after(|tree| tree.add("top/lib/sub/b")), None);
    }

    #[test]
    fn times_that_disagree_are_no_move_if_the_parent_is_unchanged() {
        let apart = |tree: &Tree| {
            let folder = tree.path("top/lib");
            fs::set_permissions(&folder, folder.metadata().unwrap().permissions()).unwrap();
        };
        assert_eq!(doubted_after(apart), None);
    }
}
