//! Reads a recorded [`Sequence`] back.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

use cuda_sys::driver::CUevent;

use super::form::Form;
use super::sequence::*;
use crate::kernel::Function;
use crate::memory::{Fill, RectangleCopy, Row};
use crate::{LaunchConfig, LaunchOptions, Rectangle};

#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Launch(Launch<'a>),
    Fill(Fill),
    Copy {
        to: u64,
        from: u64,
        size: usize,
    },
    Rectangle(RectangleCopy),
    Library {
        capture: u64,
    },
    Record(CUevent),
    /// `own` says which of the sequence's records it waits for, if it waits for one of them.
    Wait {
        event: CUevent,
        own: Option<usize>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Launch<'a> {
    pub(super) kernel: &'a Function,
    /// Its configuration, then its arguments.
    pub(super) values: &'a [u64],
    /// The words ahead of it in the shape: none, a [`DEPENDENT`], or an [`OPTION`] for each field.
    options: &'a [u64],
}

impl Launch<'_> {
    #[inline]
    pub(super) fn options(&self) -> Option<LaunchOptions> {
        (!self.options.is_empty()).then(|| options_of(self.options))
    }
}

fn options_of(words: &[u64]) -> LaunchOptions {
    match words.first_chunk() {
        Some(fields) => LaunchOptions::from_fields(fields.map(|word| (word >> TAG_BITS) as u32)),
        None => LaunchOptions::new().dependent(),
    }
}

pub(super) enum Step<'a> {
    /// Work, and where its values lie.
    Work(Work<'a>, Range<usize>),
    Lane(u32),
    Join,
}

/// A shape's word as its tag and what is above that.
#[inline(always)]
fn split(word: u64) -> (u64, u64) {
    (word % (1 << TAG_BITS), word >> TAG_BITS)
}

impl Sequence {
    pub(super) fn kernel_ids(shape: &[u64]) -> impl Iterator<Item = u64> {
        shape.iter().filter_map(|&word| match split(word) {
            (LAUNCH, id) => Some(id),
            _ => None,
        })
    }

    /// Whether it is launches with no options, and nothing else.
    #[inline]
    pub(super) fn has_only_ordinary_launches(&self) -> bool {
        self.shape.iter().all(|&word| split(word).0 == LAUNCH)
    }

    pub(super) fn has_only_launches(&self) -> bool {
        self.shape
            .iter()
            .all(|&word| matches!(split(word).0, LAUNCH | OPTION | DEPENDENT | LANE | JOIN))
    }

    /// Whether two lanes have work between the same two joins, so that its graph is not one chain.
    pub(super) fn branches(&self) -> bool {
        let (mut lane, mut busy_lane) = (0, None);
        self.shape.iter().any(|&word| {
            match split(word) {
                (LANE, next) => lane = next,
                (JOIN, _) => (lane, busy_lane) = (0, None),
                _ => return *busy_lane.get_or_insert(lane) != lane,
            }
            false
        })
    }

    /// Whether its graph is one chain of kernels, fills and copies. No other is known to patch itself safely.
    pub(super) fn is_chain(&self) -> bool {
        let fits = |&word| match split(word) {
            (RECORD | WAIT | WAIT_OWN, _) => false,
            (LIBRARY, form) => Form(form).is_chain(),
            _ => true,
        };
        self.shape.iter().all(fits) && !self.branches()
    }

    /// Whether a library step allocates or frees, which the driver allows in no part of a larger graph.
    pub(super) fn allocates(&self) -> bool {
        self.shape.iter().any(|&word| matches!(split(word), (LIBRARY, it) if Form(it).allocates()))
    }

    /// The work among [`Self::steps`].
    #[inline]
    pub(super) fn work<'a>(&'a self, kernels: &'a Kernels) -> AllWork<'a> {
        AllWork(self.steps(kernels))
    }

    /// `kernels` has every kernel of the sequence, with the sizes that it was recorded with.
    #[inline]
    pub(super) fn steps<'a>(&'a self, kernels: &'a Kernels) -> Steps<'a> {
        Steps { shape: &self.shape, values: &self.values, kernels, start: 0, latest: None }
    }
}

/// Patching spends its time here, and a build for size would not inline a chain of adapters.
#[derive(Clone)]
pub(super) struct Steps<'a> {
    /// The words not yet read.
    shape: &'a [u64],
    values: &'a [u64],
    kernels: &'a Kernels,
    /// Where the next step's values begin.
    start: usize,
    /// The last launch's kernel, and how many words a launch of it takes.
    latest: Option<(&'a Function, usize)>,
}

impl<'a> Iterator for Steps<'a> {
    type Item = Step<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Step<'a>> {
        let options = match split(*self.shape.first()?).0 {
            OPTION => self.shape.split_off(..LaunchOptions::FIELDS)?,
            DEPENDENT => self.shape.split_off(..1)?,
            _ => &[],
        };
        let (tag, detail) = split(*self.shape.split_off_first()?);
        let values = &self.values[self.start..];
        let (work, words) = match tag {
            LAUNCH => {
                let (kernel, words) = match self.latest {
                    Some(latest) if latest.0.id == detail => latest,
                    _ => *self.latest.insert(look_up(self.kernels, detail)),
                };
                (Work::Launch(Launch { kernel, values: &values[..words], options }), words)
            }
            LANE => return Some(Step::Lane(detail as u32)),
            JOIN => return Some(Step::Join),
            _ => other_work(tag, detail, values),
        };
        self.start += words;
        Some(Step::Work(work, self.start - words..self.start))
    }
}

/// A kernel, and how many words a launch of it takes.
fn look_up(kernels: &Kernels, id: u64) -> (&Function, usize) {
    let kernel = &kernels[&id];
    (kernel, CONFIG_WORDS + argument_words(kernel.sizes.as_deref().unwrap_or_default()))
}

/// Work that is no launch, and how many of `values` it takes.
fn other_work(tag: u64, detail: u64, values: &[u64]) -> (Work<'static>, usize) {
    let size = |index: usize| values[index] as usize;
    let event = || ptr::with_exposed_provenance_mut(size(0));
    match tag {
        FILL => {
            let (unit, value) = ((values[2] >> 32) as u32, values[2] as u32);
            let first = Row { address: values[0], count: size(1), unit, value };
            (Work::Fill(Fill { first, rows: size(3), pitch: size(4) }), FILL_WORDS)
        }
        COPY => (Work::Copy { to: values[0], from: values[1], size: size(2) }, COPY_WORDS),
        COPY_2D => {
            let [width, height, to_pitch, from_pitch] = [2, 3, 4, 5].map(size);
            let shape = Rectangle { width, height, to_pitch, from_pitch };
            (
                Work::Rectangle(RectangleCopy { to: values[0], from: values[1], shape }),
                COPY_2D_WORDS,
            )
        }
        LIBRARY => (Work::Library { capture: values[0] }, 1),
        RECORD => (Work::Record(event()), 1),
        _ => (Work::Wait { event: event(), own: (tag == WAIT_OWN).then_some(detail as usize) }, 1),
    }
}

/// [`Steps`] without the lanes and joins.
#[derive(Clone)]
pub(super) struct AllWork<'a>(Steps<'a>);

impl<'a> AllWork<'a> {
    /// The next work and where its values lie, with no call, for patching.
    #[inline(always)]
    pub(super) fn next_in_line(&mut self) -> Option<(Work<'a>, Range<usize>)> {
        loop {
            if let Step::Work(work, range) = self.0.next()? {
                return Some((work, range));
            }
        }
    }
}

impl<'a> Iterator for AllWork<'a> {
    type Item = Work<'a>;

    fn next(&mut self) -> Option<Work<'a>> {
        self.next_in_line().map(|(work, _)| work)
    }
}

/// A recorded launch's configuration.
#[inline]
pub(super) fn config_of(values: &[u64]) -> LaunchConfig {
    let words = &values[..CONFIG_WORDS];
    // SAFETY: the words are initialised, and any bytes make a `Configuration` of their size.
    unsafe { words.as_ptr().cast::<Configuration>().read() }.0
}

/// The bytes of each argument of a recorded launch.
#[inline]
pub(super) fn arguments<'a>(
    kernel: &'a Function,
    values: &'a [u64],
) -> impl Iterator<Item = &'a [u8]> {
    let mut rest: &[u8] = bytemuck::cast_slice(&values[CONFIG_WORDS..]);
    kernel.sizes.as_deref().unwrap_or_default().iter().map(move |&size| {
        let argument = &rest[..size];
        rest = &rest[size.next_multiple_of(8)..];
        argument
    })
}

/// Gives a recorded launch's configuration, and puts a pointer to each argument in `args`.
#[inline]
pub(super) fn unpack(
    kernel: &Function,
    values: &[u64],
    args: &mut Vec<*mut c_void>,
) -> LaunchConfig {
    point_to_arguments(kernel, values, args);
    config_of(values)
}

/// Puts a pointer to each argument of the launch that `values` start with in `args`, and returns how
/// many words the launch takes.
#[inline(always)]
pub(super) fn point_to_arguments(
    kernel: &Function,
    values: &[u64],
    args: &mut Vec<*mut c_void>,
) -> usize {
    let mut words = CONFIG_WORDS;
    args.clear();
    for size in kernel.sizes.as_deref().unwrap_or_default() {
        args.push(values.as_ptr().wrapping_add(words).cast_mut().cast());
        words += size.div_ceil(8);
    }
    words
}
