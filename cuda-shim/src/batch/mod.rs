//! Batches: the speed of a graph for code that is written as plain launches.

mod bare;
mod budget;
mod captures;
mod chain;
mod changes;
mod difference;
mod form;
mod library;
mod miss;
mod nodes;
mod options;
mod parameters;
mod patch_table;
mod patcher;
mod plain;
mod replay;
mod seen;
mod sequence;
mod steps;
mod submit;
mod topology;
mod trial;

use std::collections::TryReserveError;
use std::ffi::c_void;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use bytemuck::Pod;

use self::budget::Budget;
use self::captures::Captures;
use self::chain::Chains;
use self::library::KeyBytes;
pub use self::miss::Miss;
pub use self::options::{BatchOptions, BatchStats, Patching};
use self::patcher::Patcher;
use self::seen::{Retired, Seen};
use self::sequence::{Kernels, Sequence};
use crate::error::{host_room, refuse};
use crate::kernel::Function;
use crate::kernel::attribute_log::{self, Changed};
use crate::memory::{FillPlan, bytes_to_copy};
use crate::stream::Green;
use crate::{
    Context, Error, ErrorKind, Event, Kernel, KernelArgs, LaunchConfig, LaunchOptions, Result,
    View, ViewMut,
};

const CALL: &str = "batch";
/// A model's step has dozens of kernels. A batch finds this many with no search, and holds on to as
/// many more than its sequences name, which a loop through many short ones soon names again.
const KNOWN: usize = 128;

/// Collects launches, fills, copies, events and library calls, and submits them as one graph once they repeat.
///
/// Issue the work on every iteration as you would to a stream, then [`submit`](Self::submit) it.
/// A sequence is its steps, lanes and joins, in order, for one stream. The first
/// time that one is seen, it goes out as plain launches; the second time it becomes a graph; from
/// then on only the nodes whose arguments or grids changed are [patched](Patching). The results are
/// those of plain launches. [`last_miss`](Self::last_miss) says when a submission goes another way.
///
/// Nothing is queued before `submit`, so work sent straight to the stream meanwhile runs first. A
/// batch keeps its kernels loaded, but keeps no buffer, event or library alive.
pub struct Batch {
    context: Context,
    open: Sequence,
    /// Why `open` must not be submitted, if a call that returns nothing has found a reason.
    refusal: Option<Error>,
    /// The most recently used comes first. Each has a word that tells most shapes apart at a glance, so
    /// that a search reads no more than this array.
    seen: Vec<(u64, Box<Seen>)>,
    /// Graphs that are done with, but whose drop would make a submission wait.
    retired: Vec<Retired>,
    captures: Captures,
    /// Room for the bytes of one library step's key.
    key: KeyBytes,
    chains: Chains,
    budget: Budget,
    options: BatchOptions,
    /// Unless the device is not to patch, or can't.
    patcher: Option<Patcher>,
    kernels: Kernels,
    /// The size of `kernels` at which those that no sequence names are let go.
    prune_at: usize,
    /// Kernels that are known to be in `kernels`, or zeros, each at its id's remainder. Ids are
    /// given out in order, so a module's kernels seldom collide.
    known: [u64; KNOWN],
    /// The time in the [`attribute_log`] up to which its changes have been followed.
    attributes_at: u64,
    /// Room for one launch's argument pointers, so that submitting allocates nothing.
    args: Vec<*mut c_void>,
    stats: BatchStats,
    last_miss: Option<Miss>,
    /// Whether a library step's function is running. Only C can reach the batch meanwhile.
    is_in_step: bool,
    /// Those that its graphs run on. They come last, so that they outlive the graphs.
    green_contexts: Vec<Arc<Green>>,
}

// SAFETY: the pointers in `args` are scratch, and are never followed after the call that wrote them.
unsafe impl Send for Batch {}
// SAFETY: a shared reference reads only the context and the counts.
unsafe impl Sync for Batch {}

impl Batch {
    /// A batch for kernels and streams of `context`, with [`BatchOptions::new`]. If the context can't
    /// be used, the batch's calls say why.
    pub fn new(context: &Context) -> Self {
        Self::assemble(context, BatchOptions::new(), Patcher::of(context).ok())
    }

    /// A batch that remembers the `sequences` most recently submitted.
    pub fn with_capacity(context: &Context, sequences: usize) -> Self {
        Self { options: BatchOptions::new().sequences(sequences), ..Self::new(context) }
    }

    /// A batch with options. It fails if the context can't be used, or [`Patching::Device`] can't be had.
    #[track_caller]
    pub fn with_options(context: &Context, options: BatchOptions) -> Result<Self> {
        context.state().check(CALL, "context")?;
        let patcher = match options.patching {
            Patching::Automatic => Patcher::of(context).ok(),
            Patching::Host => None,
            Patching::Device => Some(Patcher::of(context)?),
        };
        Ok(Self::assemble(context, options, patcher))
    }

    fn assemble(context: &Context, options: BatchOptions, patcher: Option<Patcher>) -> Self {
        Self {
            context: context.clone(),
            open: Sequence::default(),
            refusal: None,
            seen: Vec::new(),
            retired: Vec::new(),
            captures: Captures::default(),
            key: KeyBytes::default(),
            chains: Chains::default(),
            budget: Budget::default(),
            options,
            patcher,
            kernels: Kernels::default(),
            prune_at: 0,
            known: [0; KNOWN],
            attributes_at: attribute_log::now(),
            args: Vec::new(),
            stats: BatchStats::default(),
            last_miss: None,
            is_in_step: false,
            green_contexts: Vec::new(),
        }
    }

    /// The context that the batch is for.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// What the batch has done so far.
    pub fn stats(&self) -> BatchStats {
        self.stats
    }

    /// Why the last submission with work in it was not a replay. `None` if it was one, or if there
    /// has been none.
    pub fn last_miss(&self) -> Option<Miss> {
        self.last_miss
    }

    /// Adds a launch. Its configuration is checked when it is submitted.
    // In line, the arguments go from registers to the record. Reading them back from the stack in
    // wider pieces than were just written stalls the processor.
    #[inline(always)]
    #[track_caller]
    pub fn launch<A: KernelArgs>(
        &mut self,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        args: A,
    ) -> Result<()> {
        self.admit(&kernel.function)?;
        // SAFETY: the tuple gives a pointer to each of its fields.
        host_room(CALL, unsafe {
            self.open.push_launch(kernel.function.id, config, A::SIZES, args.pointers().as_ref())
        })
    }

    /// Adds a launch with a pointer to each argument. The values are copied, so on a driver before
    /// 12.4 their sizes must have been [declared](Kernel::declare).
    ///
    /// # Safety
    /// Each pointer is to a value of its argument's size. Padding may hold anything, but a change
    /// in it costs a patch.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn launch_raw<A>(
        &mut self,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        args: &[*mut c_void],
    ) -> Result<()> {
        let function = &kernel.function;
        if let (true, Some(sizes)) = (args.len() == function.count && self.is_admitted(function), &function.sizes)
            // SAFETY: the caller's promise, and the count has been compared.
            && unsafe { self.open.try_push_launch(function.id, config, sizes, args) }
        {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.launch_any(function, config, args) }
    }

    /// # Safety
    /// As [`Self::launch_raw`].
    #[inline(never)]
    #[track_caller]
    unsafe fn launch_any(
        &mut self,
        function: &Function,
        config: &LaunchConfig,
        args: &[*mut c_void],
    ) -> Result<()> {
        function.require_count(CALL, args.len())?;
        self.admit(function)?;
        let sizes = function.sizes.as_deref().unwrap_or_default();
        // SAFETY: the caller's promise, and the count has been compared.
        host_room(CALL, unsafe { self.open.push_launch(function.id, config, sizes, args) })
    }

    /// [`Self::launch`] with options. They are part of the sequence, so other options make another one.
    #[inline(always)]
    #[track_caller]
    pub fn launch_with<A: KernelArgs>(
        &mut self,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: A,
    ) -> Result<()> {
        self.with_options_ahead(options, |batch| batch.launch(kernel, config, args))
    }

    /// [`Self::launch_raw`] with options.
    ///
    /// # Safety
    /// As [`Self::launch_raw`].
    #[inline(always)]
    #[track_caller]
    pub unsafe fn launch_raw_with<A>(
        &mut self,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: &[*mut c_void],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_options_ahead(options, |batch| unsafe { batch.launch_raw(kernel, config, args) })
    }

    /// Adds `options` and then the `launch` that they are for, or neither.
    #[inline(always)]
    #[track_caller]
    fn with_options_ahead(
        &mut self,
        options: &LaunchOptions,
        launch: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (before, caller) = (self.open.mark(), Location::caller());
        host_room(CALL, self.open.push_options(options))?;
        launch(self).map_err(|error| {
            self.open.rewind(before);
            error.at(caller)
        })
    }

    /// Whether a launch of `kernel` can be added with no more checks.
    #[inline(always)]
    fn is_admitted(&self, kernel: &Function) -> bool {
        self.known[kernel.id as usize % KNOWN] == kernel.id
            && kernel.state.word() == 0
            && self.attributes_at == attribute_log::now()
    }

    #[inline(always)]
    #[track_caller]
    fn admit(&mut self, kernel: &Function) -> Result<()> {
        if self.is_admitted(kernel) { Ok(()) } else { self.check_and_admit(kernel) }
    }

    #[track_caller]
    fn check_and_admit(&mut self, kernel: &Function) -> Result<()> {
        self.context.state().check(CALL, "batch")?;
        self.follow_attributes();
        if !self.kernels.contains_key(&kernel.id) {
            if kernel.context() != &self.context {
                self.context.refuse_other(CALL, "batch", "kernel", kernel.context())?;
            }
            if kernel.sizes.is_none() {
                refuse!(
                    Unsupported,
                    CALL,
                    "a driver before 12.4 can't tell the argument sizes of kernel {:?}; declare them",
                    kernel.name()
                );
            }
            self.args.clear();
            host_room(CALL, self.kernels.try_reserve(1).and(self.args.try_reserve(kernel.count)))?;
            self.kernels.insert(kernel.id, kernel.clone());
        }
        self.known[kernel.id as usize % KNOWN] = kernel.id;
        Ok(())
    }

    /// Marks the graphs whose kernels have had an attribute changed, so that they are built again.
    #[inline(always)]
    fn follow_attributes(&mut self) {
        if self.attributes_at != attribute_log::now() {
            self.follow_changed_attributes();
        }
    }

    #[cold]
    fn follow_changed_attributes(&mut self) {
        let before = std::mem::replace(&mut self.attributes_at, attribute_log::now());
        for kernel in self.kernels.values() {
            let is_in = |shape: &[u64]| Sequence::kernel_ids(shape).any(|id| id == kernel.id);
            let changed = attribute_log::since(before, kernel.raw);
            if changed == Changed::Nothing {
                continue;
            }
            let using =
                self.seen.iter_mut().map(|(_, seen)| seen).filter(|seen| is_in(&seen.shape));
            using
                .flat_map(|seen| &mut seen.replay)
                .for_each(|replay| replay.has_old_attributes = true);
            self.chains.clear();
            if changed == Changed::ClusterSize && is_in(&self.open.shape) {
                let message = format!(
                    "the cluster size of kernel {:?} was changed after a launch of it was added, which \
                     would now run with the new size; submit the batch before the change",
                    kernel.name()
                );
                self.refusal = Some(Error::new(ErrorKind::InvalidArgument, CALL, message));
            }
        }
    }

    /// Adds a fill of CUDA memory. It is a step for each call that
    /// [`Stream::fill_async`](crate::Stream::fill_async) would make.
    #[track_caller]
    pub fn fill<'a, T: Pod>(&mut self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        self.fill_pattern(to, bytemuck::bytes_of(&value))
    }

    /// [`Self::fill`] with bytes to repeat, whose number divides the size of `to`.
    #[track_caller]
    pub fn fill_pattern<'a, T: Pod>(
        &mut self,
        to: impl Into<ViewMut<'a, T>>,
        pattern: &[u8],
    ) -> Result<()> {
        let to = to.into();
        let plan = FillPlan::new(&to, pattern)?;
        self.context.state().check(CALL, "batch")?;
        to.view.origin.state.check(CALL, "buffer")?;
        host_room(CALL, self.open.push_fill(plan.steps(), to.view.origin.id))
    }

    /// Adds a copy between device, pinned or managed memory. The lengths must be equal.
    #[track_caller]
    pub fn copy<'a, 'b, T: Pod>(
        &mut self,
        to: impl Into<ViewMut<'a, T>>,
        from: impl Into<View<'b, T>>,
    ) -> Result<()> {
        let (to, from) = (to.into(), from.into());
        let size = bytes_to_copy(&to, &from)?;
        let allocations = self.admit_copy([to.view, from])?;
        if size == 0 {
            return Ok(());
        }
        host_room(CALL, self.open.push_copy(to.view.address(), from.address(), size, allocations))
    }

    /// Adds a record of `event`, after the earlier work of this lane. The event moves when the batch
    /// is submitted, and must live until then. Between two joins, only one lane may record an event, and
    /// other lanes may wait for it only after that. Another event makes another sequence, so reuse them.
    #[track_caller]
    pub fn record(&mut self, event: &Event) -> Result<()> {
        self.context.state().check(CALL, "batch")?;
        if event.context() != &self.context {
            self.context.refuse_other(CALL, "batch", "event", event.context())?;
        }
        host_room(CALL, self.open.push_record(event))
    }

    /// Makes the later work of this lane wait for `event`: for this batch's latest record of it so far,
    /// in any lane, or else for its latest record when the batch is submitted. It must live until then.
    #[track_caller]
    pub fn wait(&mut self, event: &Event) -> Result<()> {
        self.context.state().check(CALL, "batch")?;
        event.context().state().check(CALL, "event")?;
        host_room(CALL, self.open.push_wait(event))
    }

    /// Puts the work that follows in `lane`. Each lane's work runs in order, and different lanes
    /// may run at once, or one after another as plain launches do. A batch starts in lane 0.
    #[inline]
    pub fn lane(&mut self, lane: u32) {
        let pushed = self.open.push_lane(lane);
        self.refuse_later(pushed);
    }

    /// Makes later work in every lane wait for earlier work in all lanes, and returns to lane 0.
    /// The end of a batch is always a join.
    #[inline]
    pub fn join(&mut self) {
        let pushed = self.open.push_join();
        self.refuse_later(pushed);
    }

    #[inline]
    fn refuse_later(&mut self, pushed: Result<(), TryReserveError>) {
        if let Err(error) = host_room(CALL, pushed) {
            self.refusal = Some(error);
        }
    }

    /// Forgets the work added since the last submission.
    pub fn discard(&mut self) {
        self.open.clear();
        (self.refusal, self.is_in_step) = (None, false);
        self.captures.trim(self.options.keys);
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Batch({} steps on {}, {:?})",
            self.open.shape.len(),
            self.context.device(),
            self.stats
        )
    }
}
