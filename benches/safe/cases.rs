//! Each safe operation, and the other ways to do it.

use std::sync::Arc;

use anyhow::Result;
use cuda_shim::sys::Library;
use cuda_shim::sys::driver::*;
use cuda_shim::{Buffer, Context, Event, Kernel, LaunchConfig, PinnedOptions, Pool, Stream, check};
use cudarc::driver::{CudaContext, CudaStream};
use cushim::study::{Case, Clock, Recipe, Run, Target, timed};

use crate::raw;

const OPERATIONS: u32 = 64;
const SIZE: usize = 4096;
const TARGET: Option<Target> = Some(Target::TimeRatio { must: 1.1, aim: None });

/// One stream, which every variant uses. cudarc's safe layer can't borrow one, so where it can run, it makes it.
pub struct Bench {
    stream: Stream,
    spin: Kernel<(u64,)>,
    theirs: Option<Arc<CudaStream>>,
}

impl Bench {
    pub fn new(context: &Context) -> Result<Self> {
        context.bind()?;
        // Every run ends with a synchronise, which would otherwise empty the pool.
        Pool::device_default(context)?.set_release_threshold(u64::MAX)?;
        let spin = cushim::kernels::load(context)?.kernel("spin")?.bind()?;
        if Library::Driver.load()?.path().is_none() {
            eprintln!("Leaving out cudarc, which needs a libcuda.");
            return Ok(Self { stream: Stream::new(context)?, spin, theirs: None });
        }
        let theirs = CudaContext::new(context.device().ordinal())?.new_stream()?;
        // SAFETY: it is in the device's primary context, and is dropped after the borrowed stream.
        let stream = unsafe { Stream::borrow_raw(theirs.cu_stream().cast()) }?;
        Ok(Self { stream, spin, theirs: Some(theirs) })
    }

    pub fn recipes(&self) -> Vec<Recipe<'_>> {
        let mut all = vec![
            Recipe::new("safe_allocate", 1, || self.allocate()),
            Recipe::new("safe_zeros", 1, || self.zeros()),
            Recipe::new("safe_fill", 1, || self.fill()),
            Recipe::new("safe_copy", 1, || self.copy()),
            Recipe::new("safe_clone", 1, || self.clone_buffer()),
            Recipe::new("safe_transfer", 1, || self.transfer()),
            Recipe::new("safe_behind_kernel", 1, || self.behind_a_kernel()),
            Recipe::new("safe_pin", 1, || self.pin()),
        ];
        all.extend(
            [64, 64 << 10, 1 << 20].map(|size| {
                Recipe::new(format!("safe_upload_{size}"), 1, move || self.upload(size))
            }),
        );
        all
    }

    /// A run that does `operation` `count` times.
    fn run<'a, T, E>(
        &'a self,
        count: u32,
        mut operation: impl FnMut() -> Result<T, E> + 'a,
    ) -> Run<'a>
    where
        anyhow::Error: From<E>,
    {
        Box::new(move |_| {
            timed(&[&self.stream], || (0..count).try_for_each(|_| operation().map(drop)))
        })
    }

    /// A case whose baseline is `direct`, with our way.
    fn case<'a, T>(
        &'a self,
        title: &str,
        direct: impl Fn() -> cuda_shim::Result<()> + Clone + 'a,
        ours: impl FnMut() -> cuda_shim::Result<T> + 'a,
    ) -> Case<'a> {
        let baseline = || self.run(OPERATIONS, direct.clone());
        let mut case = Case::new(title, Clock::Host, OPERATIONS, "direct", baseline);
        case.add("rust", TARGET, self.run(OPERATIONS, ours));
        case
    }

    fn buffer(&self, size: usize) -> cuda_shim::Result<Buffer<u8>> {
        Buffer::zeros(&self.stream, size)
    }

    fn allocate(&self) -> Result<Case<'_>> {
        let stream = &self.stream;
        // SAFETY: there is no work.
        let direct = || unsafe { raw::with_memory(stream, SIZE, |_| CUDA_SUCCESS) };
        let mut case =
            self.case("Allocate and free 4 KiB", direct, || Buffer::<u8>::new(stream, SIZE));
        case.add(
            "direct_guarded",
            None,
            self.run(OPERATIONS, || raw::allocate_and_free_guarded(stream, SIZE)),
        );
        if let Some(theirs) = &self.theirs {
            // SAFETY: the memory is never read. cudarc has no safe form of this.
            case.add("cudarc", None, self.run(OPERATIONS, || unsafe { theirs.alloc::<u8>(SIZE) }));
        }
        Ok(case)
    }

    fn zeros(&self) -> Result<Case<'_>> {
        let stream = &self.stream;
        // SAFETY: the fill stays within the memory.
        let direct = || unsafe {
            raw::with_memory(stream, SIZE, |to| cuMemsetD8Async(to, 0, SIZE, stream.raw()))
        };
        let mut case = self.case("Allocate, zero and free 4 KiB", direct, || self.buffer(SIZE));
        if let Some(theirs) = &self.theirs {
            case.add("cudarc", None, self.run(OPERATIONS, || theirs.alloc_zeros::<u8>(SIZE)));
        }
        Ok(case)
    }

    fn fill(&self) -> Result<Case<'_>> {
        let (stream, mut data) = (&self.stream, self.buffer(SIZE)?);
        let to = data.ptr().raw();
        // SAFETY: the case keeps the buffer.
        let direct = move || unsafe { check!(cuMemsetD8Async(to, 0, SIZE, stream.raw())) };
        let mut case = self.case("Fill 4 KiB", direct, move || stream.fill_on_device(&mut data, 0));
        if let Some(theirs) = &self.theirs {
            let mut data = theirs.alloc_zeros::<u8>(SIZE)?;
            case.add("cudarc", None, self.run(OPERATIONS, move || theirs.memset_zeros(&mut data)));
        }
        Ok(case)
    }

    fn copy(&self) -> Result<Case<'_>> {
        let (stream, mut to, from) = (&self.stream, self.buffer(SIZE)?, self.buffer(SIZE)?);
        let ends = (to.ptr().raw(), from.ptr().raw());
        // SAFETY: the case keeps both buffers.
        let direct =
            move || unsafe { check!(cuMemcpyDtoDAsync(ends.0, ends.1, SIZE, stream.raw())) };
        let mut case = self.case("Copy 4 KiB on the device", direct, move || {
            stream.copy_on_device(&mut to, &from)
        });
        if let Some(theirs) = &self.theirs {
            let (mut to, from) = (theirs.alloc_zeros::<u8>(SIZE)?, theirs.alloc_zeros::<u8>(SIZE)?);
            case.add(
                "cudarc",
                None,
                self.run(OPERATIONS, move || theirs.memcpy_dtod(&from, &mut to)),
            );
        }
        Ok(case)
    }

    fn clone_buffer(&self) -> Result<Case<'_>> {
        let (stream, source) = (&self.stream, self.buffer(SIZE)?);
        let from = source.ptr().raw();
        // SAFETY: the case keeps the source, and the copy stays within both.
        let direct = move || unsafe {
            raw::with_memory(stream, SIZE, |to| cuMemcpyDtoDAsync(to, from, SIZE, stream.raw()))
        };
        let mut case = self.case("Clone and free 4 KiB", direct, move || source.try_clone(stream));
        if let Some(theirs) = &self.theirs {
            let source = theirs.alloc_zeros::<u8>(SIZE)?;
            case.add("cudarc", None, self.run(OPERATIONS, move || source.try_clone()));
        }
        Ok(case)
    }

    /// The baseline stages by hand. `pageable` leaves that to the driver, as cudarc does.
    fn upload(&self, size: usize) -> Result<Case<'_>> {
        let (stream, context, mut data) = (&self.stream, self.stream.context(), self.buffer(size)?);
        let count = ((8 << 20) / size).min(OPERATIONS as usize);
        let (to, host) = (data.ptr().raw(), &*vec![1u8; size].leak());
        let by_hand = || {
            let staging = Buffer::<u8>::pinned(context, count * size);
            let (mut next, parts) =
                (0, staging.and_then(|staging| Ok((staging, Event::new(context)?))));
            self.run(count as u32, move || {
                let (staging, event) = parts.as_ref().map_err(Clone::clone)?;
                next = (next + 1) % count;
                let from = (staging.ptr() + next * size).as_ptr();
                // SAFETY: the case keeps the buffer, and each part is used once before the stream is drained.
                unsafe {
                    from.copy_from_nonoverlapping(host.as_ptr(), size);
                    check!(cuMemcpyHtoDAsync(to, from.cast(), size, stream.raw()))?;
                    check!(cuEventRecord(event.raw(), stream.raw()))
                }
            })
        };
        let count = count as u32;
        let mut case =
            Case::new(format!("Upload {size} bytes"), Clock::Host, count, "direct", by_hand);
        case.add("rust", TARGET, self.run(count, move || stream.upload_staged(&mut data, host)));
        // SAFETY: the case keeps the buffer, and the source is never freed or written.
        let pageable = move || unsafe {
            check!(cuMemcpyHtoDAsync(to, host.as_ptr().cast(), size, stream.raw()))
        };
        case.add("pageable", None, self.run(count, pageable));
        if let Some(theirs) = &self.theirs {
            let mut data = theirs.alloc_zeros::<u8>(size)?;
            case.add("cudarc", None, self.run(count, move || theirs.memcpy_htod(host, &mut data)));
        }
        Ok(case)
    }

    fn transfer(&self) -> Result<Case<'_>> {
        let (stream, data) = (&self.stream, self.buffer(SIZE)?);
        let mut host = Some(Buffer::<u8>::pinned(stream.context(), SIZE)?);
        let (to, from) = (host.as_ref().map_or(0, |host| host.ptr().raw()), data.ptr().raw());
        // SAFETY: the case keeps both buffers.
        let direct = move || unsafe { raw::transfer(stream, to, from, SIZE) };
        let ours = move || {
            let lent = host.take().expect("a failure ends the benchmark");
            stream.start_download(lent, .., &data)?.wait().map(|back| host = Some(back))
        };
        let mut case = self.case("Download 4 KiB to pinned memory, and wait", direct, ours);
        if let Some(theirs) = &self.theirs {
            let data = theirs.alloc_zeros::<u8>(SIZE)?;
            // SAFETY: the memory is written before it is read. Flags of 0 make it cached, as ours is.
            let mut host = unsafe { theirs.context().alloc_pinned_with_flags::<u8>(SIZE, 0) }?;
            let download = move || {
                theirs.memcpy_dtoh(&data, &mut host).and_then(|()| host.as_slice().map(drop))
            };
            case.add("cudarc", None, self.run(OPERATIONS, download));
        }
        Ok(case)
    }

    /// A call that waited would take the kernel's 5 ms.
    fn behind_a_kernel(&self) -> Result<Case<'_>> {
        static HOST: [u8; 64] = [1; 64];
        fn behind<'a>(bench: &'a Bench, mut run: Run<'a>) -> Run<'a> {
            Box::new(move |round| {
                // SAFETY: the kernel touches no memory.
                unsafe {
                    bench.spin.launch(&bench.stream, &LaunchConfig::new(1, 1), (5_000_000,))
                }?;
                run(round)
            })
        }
        let stream = &self.stream;
        // SAFETY: the copy stays within both, and the source is never freed or written.
        let direct = || unsafe {
            raw::with_memory(stream, HOST.len(), |to| {
                cuMemcpyHtoDAsync(to, HOST.as_ptr().cast(), HOST.len(), stream.raw())
            })
        };
        let title = "Allocate, upload and free 64 bytes behind a running kernel";
        let mut case =
            Case::new(title, Clock::Host, 8, "pageable", || behind(self, self.run(8, direct)));
        case.add(
            "rust",
            None,
            behind(self, self.run(8, || Buffer::from_slice_staged(stream, &HOST))),
        );
        if let Some(theirs) = &self.theirs {
            case.add("cudarc", None, behind(self, self.run(8, || theirs.clone_htod(&HOST))));
        }
        Ok(case)
    }

    fn pin(&self) -> Result<Case<'_>> {
        const SIZE: usize = 64 << 20;
        let pinned =
            |options| move || Buffer::<u8>::pinned_with(self.stream.context(), SIZE, options);
        let mut case = Case::new("Pin and free 64 MiB", Clock::Host, 1, "direct", || {
            self.run(1, || raw::pin(SIZE))
        });
        case.add("unzeroed", TARGET, self.run(1, pinned(PinnedOptions::new().unzeroed())));
        case.add("zeroed", None, self.run(1, pinned(PinnedOptions::new())));
        Ok(case)
    }
}
