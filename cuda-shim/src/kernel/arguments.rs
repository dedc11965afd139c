//! Argument lists that are built at run time, and the launches that take them.

use std::ffi::c_void;
use std::fmt;

use bytemuck::NoUninit;

use super::launch::{LAUNCH, LAUNCH_EX};
use super::{Kernel, LaunchConfig, LaunchOptions};
use crate::error::{host_room, refuse};
use crate::{GraphExec, Node, Result, Stream, Update};

const CALL: &str = "arguments";

/// A kernel's arguments, for when their types are known only at run time.
///
/// It holds copies of the values. Each launch compares their number and sizes with the kernel's, and
/// copies them, so the list can be changed at once. It keeps its memory when it is cleared.
///
/// ```no_run
/// # use cuda_shim::*;
/// # fn run(add: &Kernel, stream: &Stream, data: &Buffer<i32>) -> Result<()> {
/// let mut arguments = Arguments::new();
/// arguments.push(data.ptr())?;
/// arguments.push(10i32)?;
/// arguments.push(data.len() as u32)?;
/// // SAFETY: `add(int *, int, unsigned)` stays within the buffer.
/// unsafe { add.launch_list(stream, &LaunchConfig::new(1, 32), &arguments) }
/// # }
/// ```
#[derive(Default)]
pub struct Arguments {
    /// Each value starts at a word, and is padded with zeros. It is reached only by raw pointers, so
    /// that those in `pointers` stay valid.
    words: Vec<u64>,
    sizes: Vec<usize>,
    /// Where each value is in `words`.
    pointers: Vec<*mut c_void>,
}

// SAFETY: the pointers are into its own allocation.
unsafe impl Send for Arguments {}
// SAFETY: nothing is written through a shared reference.
unsafe impl Sync for Arguments {}

impl Arguments {
    /// An empty list. It allocates nothing yet.
    pub const fn new() -> Self {
        Self { words: Vec::new(), sizes: Vec::new(), pointers: Vec::new() }
    }

    /// How many arguments there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    /// Removes all the arguments, and keeps their room.
    #[inline]
    pub fn clear(&mut self) {
        self.words.clear();
        self.sizes.clear();
        self.pointers.clear();
    }

    /// Adds an argument, of any type that a [tuple](crate::KernelArgs) takes. It fails only if the host
    /// is out of memory.
    #[inline(always)]
    #[track_caller]
    pub fn push<T: NoUninit>(&mut self, value: T) -> Result<()> {
        self.push_bytes(bytemuck::bytes_of(&value))
    }

    /// Adds one argument that has these bytes.
    #[inline(always)]
    #[track_caller]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let (used, count, words) = (self.words.len(), self.len(), bytes.len().div_ceil(8));
        if self.words.capacity() - used < words
            || self.sizes.capacity() == count
            || self.pointers.capacity() == count
        {
            self.grow(words)?;
        }
        // SAFETY: there is room in all three, and each element is written before it is counted.
        unsafe {
            let start = self.words.as_mut_ptr().add(used);
            if words != 0 {
                start.add(words - 1).write(0);
            }
            copy(bytes, start.cast());
            self.words.set_len(used + words);
            self.sizes.as_mut_ptr().add(count).write(bytes.len());
            self.sizes.set_len(count + 1);
            self.pointers.as_mut_ptr().add(count).write(start.cast());
            self.pointers.set_len(count + 1);
        }
        Ok(())
    }

    /// Makes room for one more argument of this many words.
    #[cold]
    #[track_caller]
    fn grow(&mut self, words: usize) -> Result<()> {
        host_room(CALL, self.sizes.try_reserve(1).and(self.pointers.try_reserve(1)))?;
        host_room(CALL, self.words.try_reserve(words))?;
        let mut next = self.words.as_mut_ptr();
        for (pointer, size) in self.pointers.iter_mut().zip(&self.sizes) {
            *pointer = next.cast();
            next = next.wrapping_add(size.div_ceil(8));
        }
        Ok(())
    }

    /// Replaces the argument at `index` with one of the same size.
    #[inline(always)]
    #[track_caller]
    pub fn set<T: NoUninit>(&mut self, index: usize, value: T) -> Result<()> {
        self.set_bytes(index, bytemuck::bytes_of(&value))
    }

    /// Replaces the bytes of the argument at `index` with as many others.
    #[inline(always)]
    #[track_caller]
    pub fn set_bytes(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        if self.sizes.get(index) != Some(&bytes.len()) {
            return self.refuse_set(index, bytes.len());
        }
        // SAFETY: the pointer is to that many bytes of `words`, which is ours to write.
        unsafe { copy(bytes, self.pointers[index].cast()) };
        Ok(())
    }

    #[cold]
    #[track_caller]
    fn refuse_set(&self, index: usize, given: usize) -> Result<()> {
        let Some(size) = self.sizes.get(index) else {
            let count = self.len();
            refuse!(InvalidArgument, CALL, "there is no argument {index} in a list of {count}");
        };
        refuse!(
            InvalidArgument,
            CALL,
            "argument {index} has {size} bytes, and {given} were given; to change a size, clear the list"
        )
    }

    /// A pointer to each argument, once they are known to have the sizes that `kernel` takes.
    #[inline(always)]
    #[track_caller]
    fn checked<A>(&self, kernel: &Kernel<A>, call: &'static str) -> Result<&[*mut c_void]> {
        kernel.function.require_sizes(call, &self.sizes)?;
        Ok(&self.pointers)
    }
}

/// Where the length is not a constant, as from C, the usual ones still need no call.
///
/// # Safety
/// As many bytes may be written at `to`, and they are not among `from`.
#[inline(always)]
unsafe fn copy(from: &[u8], to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        match from.len() {
            4 => to.cast::<[u8; 4]>().write(from.as_ptr().cast::<[u8; 4]>().read()),
            8 => to.cast::<[u8; 8]>().write(from.as_ptr().cast::<[u8; 8]>().read()),
            len => to.copy_from_nonoverlapping(from.as_ptr(), len),
        }
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arguments(of {:?} bytes)", self.sizes)
    }
}

impl<A> Kernel<A> {
    /// Queues the kernel with a list of arguments. Their number and sizes are checked where they are
    /// [known](Self::argument_sizes) or [declared](Kernel::declare).
    ///
    /// # Safety
    /// As [`Self::launch`].
    #[inline(always)]
    #[track_caller]
    pub unsafe fn launch_list(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        arguments: &Arguments,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and the sizes have been compared.
        unsafe { self.function.launch(stream, config, arguments.checked(self, LAUNCH)?) }
    }

    /// [`Self::launch_list`] with options.
    ///
    /// # Safety
    /// As [`Self::launch_with`].
    #[inline(always)]
    #[track_caller]
    pub unsafe fn launch_list_with(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        arguments: &Arguments,
    ) -> Result<()> {
        let pointers = arguments.checked(self, LAUNCH_EX)?;
        // SAFETY: the caller's promise, and the sizes have been compared.
        unsafe { self.function.launch_with(stream, config, options, pointers) }
    }
}

impl GraphExec {
    /// [`Self::update_kernel`] with a list of arguments.
    ///
    /// # Safety
    /// As [`Self::update_kernel`].
    #[track_caller]
    pub unsafe fn update_kernel_list<A>(
        &mut self,
        node: Node,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        arguments: &Arguments,
    ) -> Result<Update> {
        let pointers = arguments.checked(kernel, "cuGraphExecKernelNodeSetParams")?;
        // SAFETY: the caller's promise, and the sizes have been compared.
        unsafe { self.update_kernel_raw(node, kernel, config, pointers) }
    }
}

#[cfg(feature = "batch")]
impl crate::Batch {
    /// Adds a launch with a list of arguments. On a driver before 12.4, the kernel's sizes must have
    /// been [declared](Kernel::declare).
    #[inline(always)]
    #[track_caller]
    pub fn launch_list<A>(
        &mut self,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        arguments: &Arguments,
    ) -> Result<()> {
        // SAFETY: the sizes have been compared. If the kernel has none, the batch refuses it unread.
        unsafe { self.launch_raw(kernel, config, arguments.checked(kernel, "batch")?) }
    }

    /// [`Self::launch_list`] with options.
    #[track_caller]
    pub fn launch_list_with<A>(
        &mut self,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        options: &LaunchOptions,
        arguments: &Arguments,
    ) -> Result<()> {
        // SAFETY: as in `launch_list`.
        unsafe {
            self.launch_raw_with(kernel, config, options, arguments.checked(kernel, "batch")?)
        }
    }
}
