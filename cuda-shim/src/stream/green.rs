//! Green contexts: parts of a device's multiprocessors, with streams of their own.

use std::sync::Arc;
use std::{fmt, ptr};

use cuda_sys::driver::*;

use super::{Stream, StreamOptions};
#[cfg(feature = "batch")]
use crate::context::scope::Scope;
use crate::error::{call, refuse};
use crate::handle::{Close, Kind, Owner};
use crate::{Context, Feature, Result};

const SPLIT: &str = "cuDevSmResourceSplitByCount";

/// Some of a device's multiprocessors. Kernels on its streams run on those alone.
///
/// It is a child of the primary context. Its streams take that context's kernels, buffers, pools, events
/// and batches, and a reset ends it too. Its streams keep it alive, and clones share it.
///
/// ```no_run
/// # use cuda_shim::{Device, GreenContext, StreamOptions};
/// # let context = Device::get(0)?.primary_context()?;
/// let parts = GreenContext::split(&context, &[16, GreenContext::REST])?;
/// let (small, large) = (parts[0].new_stream()?, parts[1].new_stream()?);
/// # Ok::<(), cuda_shim::Error>(())
/// ```
#[derive(Clone)]
pub struct GreenContext(Arc<Green>);

pub(crate) struct Green {
    owner: Owner,
    /// The handle by which it is made current.
    as_context: usize,
    /// Tells it from a later one with the same handle.
    #[cfg(feature = "batch")]
    pub(crate) id: u64,
    multiprocessors: u32,
    /// NVIDIA lets it be current to only one thread at a time.
    #[cfg(feature = "batch")]
    turn: std::sync::Mutex<()>,
}

/// Keeps other threads from making a green context current, if one is.
#[cfg(feature = "batch")]
pub(crate) type Turn<'a> = Option<std::sync::MutexGuard<'a, ()>>;

impl Green {
    /// # Safety
    /// The owner's handle is a live green context.
    #[track_caller]
    unsafe fn new(owner: Owner) -> Result<Arc<Self>> {
        let (raw, mut as_context) = (owner.raw() as CUgreenCtx, ptr::null_mut());
        let mut resource = CUdevResource::default();
        // SAFETY: the caller's promise, and the pointers are to locals.
        unsafe {
            // Gated: 12.5
            call!(cuCtxFromGreenCtx(&mut as_context, raw))?;
            // Gated: 12.5
            call!(cuGreenCtxGetDevResource(raw, &mut resource, CU_DEV_RESOURCE_TYPE_SM))?;
        }
        let green = Arc::new(Self {
            owner,
            as_context: as_context.expose_provenance(),
            #[cfg(feature = "batch")]
            id: crate::process::unique_id(),
            multiprocessors: multiprocessors_in(&resource),
            #[cfg(feature = "batch")]
            turn: Default::default(),
        });
        green.owner.context().list(&green);
        Ok(green)
    }

    /// The one that the shim knows by this handle, or else a borrowed one.
    ///
    /// # Safety
    /// `raw` is a live green context of `context`, and outlives the result.
    #[track_caller]
    pub(super) unsafe fn borrow(context: &Context, raw: CUgreenCtx) -> Result<Arc<Self>> {
        match context.listed(|green: &Self| green.owner.raw() == raw as u64).pop() {
            Some(known) => Ok(known),
            // SAFETY: the caller's promise.
            None => unsafe { Self::new(Owner::borrowed(context, raw as u64)) },
        }
    }

    pub(crate) fn as_context(&self) -> CUcontext {
        ptr::with_exposed_provenance_mut(self.as_context)
    }

    /// Makes it current.
    ///
    /// # Safety
    /// Its primary context has not been reset.
    #[cfg(feature = "batch")]
    #[track_caller]
    pub(crate) unsafe fn enter(&self) -> Result<(Scope, Turn<'_>)> {
        let turn = self.turn.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // SAFETY: the caller's promise.
        Ok((unsafe { Scope::new(self.as_context()) }?, Some(turn)))
    }
}

fn multiprocessors_in(resource: &CUdevResource) -> u32 {
    // SAFETY: every member of the union is plain data, and only this kind of resource is asked for.
    unsafe { resource.__bindgen_anon_1.sm.smCount }
}

impl GreenContext {
    /// As the last size of a [split](Self::split): all the multiprocessors that are left.
    pub const REST: u32 = u32::MAX;

    /// Splits the device's multiprocessors into separate parts, each with at least the number asked for.
    /// `context` is the device's primary one, and the device needs [`Feature::GreenContexts`].
    ///
    /// The device splits in groups, of 8 on an H100, and each size is rounded up to whole groups. Parts
    /// from two calls may overlap, and other streams still use every multiprocessor.
    #[doc(alias = "cuDevSmResourceSplitByCount", alias = "cuGreenCtxCreate")]
    #[track_caller]
    pub fn split(context: &Context, sizes: &[u32]) -> Result<Vec<Self>> {
        let (_scope, device) = (context.enter(SPLIT, "context")?, context.device());
        device.require(Feature::GreenContexts, SPLIT)?;
        if !context.is_primary_of(device) {
            refuse!(
                InvalidArgument,
                SPLIT,
                "a green context is a child of the primary context, and this is another; \
                 use the primary context of {device}"
            );
        }
        let (groups, leftover) = smallest_groups(context)?;
        let mut parts = Vec::new();
        for mut resources in deal(&groups, leftover, sizes)? {
            let (mut description, mut raw) = (ptr::null_mut(), ptr::null_mut());
            let (count, flags) = (resources.len() as u32, CU_GREEN_CTX_DEFAULT_STREAM.0);
            // SAFETY: the resources are from one split, the pointers are to locals, and the new green
            // context is ours alone.
            parts.push(Self(unsafe {
                // Gated: 12.5
                call!(cuDevResourceGenerateDesc(&mut description, resources.as_mut_ptr(), count))?;
                // Gated: 12.5
                call!(cuGreenCtxCreate(&mut raw, description, device.raw(), flags))?;
                Green::new(Owner::new(context, Kind::GreenContext, raw as u64))?
            }));
        }
        Ok(parts)
    }

    /// Creates a stream whose kernels run on these multiprocessors.
    #[doc(alias = "cuGreenCtxStreamCreate")]
    #[track_caller]
    pub fn new_stream(&self) -> Result<Stream> {
        self.new_stream_with(StreamOptions::new())
    }

    /// [`Self::new_stream`] with options. Such a stream can't be a blocking one.
    #[track_caller]
    pub fn new_stream_with(&self, options: StreamOptions) -> Result<Stream> {
        const CALL: &str = "cuGreenCtxStreamCreate";
        let (context, flags) = (self.context(), CU_STREAM_NON_BLOCKING);
        if options.blocking {
            refuse!(
                InvalidArgument,
                CALL,
                "a green context's stream can't be a blocking one; order it with events"
            );
        }
        options.require_priority_in_range(CALL, context)?;
        let _scope = context.enter(CALL, "green context")?;
        let mut raw = ptr::null_mut();
        // SAFETY: the green context is alive, the pointer is to a local, and the new stream is ours alone.
        let owner = unsafe {
            // Gated: 12.5
            call!(cuGreenCtxStreamCreate(&mut raw, self.raw(), flags.0, options.priority))?;
            Owner::new(context, Kind::GreenStream, raw as u64)
        };
        Ok(Stream::assemble(owner, Some(flags), Some(Arc::clone(&self.0))))
    }

    /// How many multiprocessors it has.
    pub fn multiprocessors(&self) -> u32 {
        self.0.multiprocessors
    }

    /// The driver's handle.
    pub fn raw(&self) -> CUgreenCtx {
        self.0.owner.raw() as CUgreenCtx
    }

    /// The primary context that it is a child of, and keeps alive.
    pub fn context(&self) -> &Context {
        self.0.owner.context()
    }

    /// Drops the green context, and reports a failure that a drop can't. It lasts as long as its streams.
    #[doc(alias = "cuGreenCtxDestroy")]
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        match Arc::into_inner(self.0) {
            Some(green) => green.owner.close(),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for GreenContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, device) = (self.multiprocessors(), self.context().device());
        write!(f, "GreenContext({:p}, {count} multiprocessors of {device})", self.raw())
    }
}

impl Stream {
    /// The green context that the stream was created on, by the shim or by other code.
    pub fn green_context(&self) -> Option<GreenContext> {
        self.green.clone().map(GreenContext)
    }

    #[inline]
    pub(crate) fn green(&self) -> Option<&Arc<Green>> {
        self.green.as_ref()
    }
}

/// The device in the smallest groups that it has, and what is left over, which may be nothing. What a
/// split gives can't be split again, so every part is put together from these.
#[track_caller]
fn smallest_groups(context: &Context) -> Result<(Vec<CUdevResource>, CUdevResource)> {
    let (mut whole, mut leftover) = (CUdevResource::default(), CUdevResource::default());
    // SAFETY: the pointer is to a local.
    // Gated: 12.5
    unsafe {
        call!(cuDeviceGetDevResource(context.device().raw(), &mut whole, CU_DEV_RESOURCE_TYPE_SM))
    }?;
    let mut count = multiprocessors_in(&whole);
    let mut groups = vec![CUdevResource::default(); count as usize];
    let first = groups.as_mut_ptr();
    // SAFETY: there is room for `count` groups, and the other pointers are to locals.
    // Gated: 12.5
    unsafe { call!(cuDevSmResourceSplitByCount(first, &mut count, &whole, &mut leftover, 0, 1)) }?;
    groups.truncate(count as usize);
    Ok((groups, leftover))
}

/// The resources of each part.
#[track_caller]
fn deal(
    groups: &[CUdevResource],
    leftover: CUdevResource,
    sizes: &[u32],
) -> Result<Vec<Vec<CUdevResource>>> {
    let each = groups.first().map_or(1, multiprocessors_in).max(1);
    let (mut left, mut parts) = (groups, Vec::new());
    if sizes.is_empty() {
        refuse!(InvalidArgument, SPLIT, "no size is given; give one for each part");
    }
    for (index, &size) in sizes.iter().enumerate() {
        let is_rest = size == GreenContext::REST;
        if size == 0 || (is_rest && index + 1 != sizes.len()) {
            let fault = if is_rest { "\"the rest\", which only the last may be" } else { "zero" };
            refuse!(
                InvalidArgument,
                SPLIT,
                "the size of part {index} (counting from 0) is {fault}"
            );
        }
        let count = if is_rest { left.len() } else { size.div_ceil(each) as usize };
        let mut part = left.split_off(..count).unwrap_or_default().to_vec();
        if is_rest && multiprocessors_in(&leftover) != 0 {
            part.push(leftover);
        }
        if part.is_empty() {
            let asked = if is_rest { "the rest".to_owned() } else { size.to_string() };
            refuse!(
                InvalidArgument,
                SPLIT,
                "the size of part {index} (counting from 0) is {asked}, and only {} multiprocessors are left for it. \
                 The device has {} groups of {each}, and {} more that only \"the rest\" can take",
                left.len() as u32 * each,
                groups.len(),
                multiprocessors_in(&leftover)
            );
        }
        parts.push(part);
    }
    Ok(parts)
}
