//! What the fake needs from the operating system. Each system has the same names.

#[cfg(unix)]
mod unix {
    pub mod files;
    pub mod pages;
    pub mod processes;
}
#[cfg(windows)]
mod windows {
    pub mod files;
    pub mod pages;
    pub mod processes;
}

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;
