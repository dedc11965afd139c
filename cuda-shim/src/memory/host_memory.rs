//! What the operating system says about the host's memory, to explain a bad pointer or a failure.

pub(super) use self::system::{available, mapping};

/// What an address that CUDA doesn't know really is; then, after a semicolon, the likely slip.
#[cold]
pub(super) fn stray(address: u64) -> &'static str {
    match mapping(address) {
        Err(_) => {
            "plain host memory or a freed pointer; check for `&ptr` in place of `ptr`, and for an earlier free"
        }
        Ok(Some(range)) if range.contains(&(&raw const address as u64)) => {
            "host memory on this thread's stack; did you pass `&ptr` in place of `ptr`?"
        }
        Ok(Some(_)) => {
            "plain host memory; pass the pointer that the device allocation gave, not a host copy or `&ptr`"
        }
        Ok(None) => {
            "no live allocation; it has been freed or reset, lies past an allocation's end, or is \
             allocated by a graph that has not been launched"
        }
    }
}

#[cfg(not(windows))]
mod system {
    use std::ops::Range;
    use std::{fs, io};

    /// The range of memory that holds `address` and can be read, if there is one.
    pub fn mapping(address: u64) -> io::Result<Option<Range<u64>>> {
        Ok(fs::read_to_string("/proc/self/maps")?.lines().find_map(|line| {
            let (range, permissions) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            (range.contains(&address) && permissions.starts_with('r')).then_some(range)
        }))
    }

    /// The bytes that are free.
    pub fn available() -> Option<u64> {
        let text = fs::read_to_string("/proc/meminfo").ok()?;
        let kibibytes = text.split_once("MemAvailable:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? * 1024)
    }
}

#[cfg(windows)]
mod system {
    use std::io;
    use std::ops::Range;

    const MEM_COMMIT: u32 = 0x1000;
    const PAGE_NOACCESS: u32 = 1;

    /// `MEMORY_BASIC_INFORMATION`.
    #[derive(Default)]
    #[repr(C)]
    struct Region {
        start: usize,
        allocation: usize,
        _first_protection_and_partition: [u32; 2],
        size: usize,
        state: u32,
        protection: u32,
        _kind: u32,
    }

    /// `MEMORYSTATUSEX`.
    #[derive(Default)]
    #[repr(C)]
    struct Status {
        own_size: u32,
        _load: u32,
        _total: u64,
        available: u64,
        _rest: [u64; 5],
    }

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn VirtualQuery(address: usize, region: &mut Region, size: usize) -> usize;
        fn GlobalMemoryStatusEx(status: &mut Status) -> i32;
    }

    /// The range of memory that holds `address` and can be read, if there is one.
    pub fn mapping(address: u64) -> io::Result<Option<Range<u64>>> {
        let mut region = Region::default();
        // SAFETY: the address is not read, and `region` has the size that is given.
        unsafe { VirtualQuery(address as usize, &mut region, size_of::<Region>()) };
        // The call fails for an address that no process can have, and leaves the zeros.
        let is_readable = region.state == MEM_COMMIT && region.protection != PAGE_NOACCESS;
        Ok(is_readable.then(|| region.allocation as u64..(region.start + region.size) as u64))
    }

    /// The bytes that are free.
    pub fn available() -> Option<u64> {
        let mut status = Status { own_size: size_of::<Status>() as u32, ..Status::default() };
        // SAFETY: `status` has the size that it states.
        (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.available)
    }
}
