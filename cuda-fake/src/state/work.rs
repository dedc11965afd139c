//! The things that a stream can be given to do.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use cuda_sys::driver::*;

use crate::error::{Error, Result, ensure};
use crate::state::kernel::Invocation;
use crate::state::user_object::{HostCall, Kept};
use crate::state::value::Value;

pub enum Work {
    Operation(Operation),
    /// The nodes of a launched graph that lie between two of its event, host or value nodes, or all of them.
    Graph(Arc<Mutex<Replay>>, Range<usize>),
    Timestamp(Arc<OnceLock<Instant>>),
    /// Makes the pool allocation with this address and id usable.
    Allocate(u64, u64),
    Free(u64, u64),
    Callback(Callback),
}

/// Work that can also be a graph's node.
#[derive(Clone)]
pub enum Operation {
    Nothing,
    Kernel(Arc<Invocation>),
    Copy(Arc<Transfer>),
    Fill(Fill),
    Child(Arc<Vec<Node>>, Kept),
    /// These two become work of their own on the stream of a graph's launch.
    Host(HostCall),
    Value(Value),
    /// These two hold an event's handle. A graph's launch turns them into work on its stream.
    Record(usize),
    Wait(usize),
    /// These two hold the address of graph memory, which stays reserved while they do.
    Allocate(Arc<u64>),
    Free(Arc<u64>),
}

/// One launch of a graph.
pub struct Replay {
    /// What one node patches into another lasts for this launch.
    pub nodes: Arc<Vec<Node>>,
    /// The stream's priority, unless the nodes run at their own.
    pub priority: Option<i32>,
    pub _kept: Kept,
}

/// The kinds of edge whose data is not all zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    /// It orders only the kernels' starts, so either may still finish first.
    LaunchOrder,
    /// The later kernel is trusted to wait for the earlier, so it is also a full dependency.
    Programmatic,
}

#[derive(Clone)]
pub struct Node {
    pub id: usize,
    /// Indices of earlier nodes.
    pub after: Arc<[usize]>,
    /// The edges to it that have data, each with the index that it comes from.
    pub edges: Vec<(usize, Edge)>,
    pub operation: Operation,
    /// Whether a kernel may patch its arguments. Its handle for that is its id.
    pub device_updatable: bool,
}

/// Rows of bytes, `pitch` apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rows {
    pub address: u64,
    pub pitch: usize,
}

impl Rows {
    /// The bytes from the start of the first row to the end of the last, or `usize::MAX`.
    pub fn span(&self, width: usize, height: usize) -> usize {
        self.pitch.saturating_mul(height.saturating_sub(1)).saturating_add(width)
    }
}

/// What the caller says is at one end of a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Host,
    Device,
    Any,
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub struct End {
    pub rows: Rows,
    /// The bytes from one slice of rows to the next.
    pub slice_pitch: usize,
    pub claim: Claim,
    /// Host memory that the driver does not know.
    pub pageable: bool,
    pub on_host: bool,
    pub pooled: bool,
}

impl End {
    /// The bytes from the start of the first row to the end of the last, or `usize::MAX`.
    pub fn span(&self, [width, height, depth]: [usize; 3]) -> usize {
        let before = self.slice_pitch.saturating_mul(depth.saturating_sub(1));
        before.saturating_add(self.rows.span(width, height))
    }
}

pub struct Transfer {
    pub to: End,
    pub from: End,
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    /// What a pageable source held when the call was made. `from` then points into it.
    pub staged: Vec<u8>,
}

impl Transfer {
    pub fn is_line(&self) -> bool {
        (self.height, self.depth) == (1, 1)
    }

    pub fn size(&self) -> [usize; 3] {
        [self.width, self.height, self.depth]
    }

    /// Where each row starts, from the start of an end.
    pub fn offsets(&self, end: End) -> impl Iterator<Item = usize> + use<> {
        let height = self.height;
        (0..self.depth)
            .flat_map(move |z| (0..height).map(move |y| z * end.slice_pitch + y * end.rows.pitch))
    }
}

#[derive(Clone, Copy)]
pub struct Fill {
    pub to: Rows,
    pub value: u32,
    pub element: usize,
    /// In bytes.
    pub width: usize,
    pub height: usize,
}

pub enum Callback {
    /// From `cuStreamAddCallback`, with the caller's name for the stream and its data.
    Stream(unsafe extern "C" fn(CUstream, CUresult, *mut c_void), usize, usize),
    /// From `cuLaunchHostFunc` or a host node, or a user object's destructor.
    Host(HostCall),
}

impl Callback {
    pub fn run(self, fault: Option<CUresult>) {
        match (self, fault) {
            // SAFETY: the program asked for this function to be called with this data.
            (Self::Stream(run, stream, data), _) => unsafe {
                run(stream as CUstream, fault.unwrap_or(CUDA_SUCCESS), data as *mut c_void);
            },
            // SAFETY: likewise.
            (Self::Host(call), None) => unsafe { (call.function)(call.data as *mut c_void) },
            (Self::Host(..), Some(_)) => {}
        }
    }
}

impl Work {
    pub const NOTHING: Self = Self::Operation(Operation::Nothing);

    pub fn is_callback(&self) -> bool {
        matches!(self, Self::Callback(_))
    }

    /// What it waits for in memory, if anything.
    pub fn awaited_value(&self) -> Option<&Value> {
        match self {
            Self::Operation(Operation::Value(value)) if value.wait.is_some() => Some(value),
            _ => None,
        }
    }

    /// Roughly the memory that it holds while queued, in launches.
    pub fn weight(&self) -> usize {
        match self {
            Self::Graph(_, nodes) => 1 + nodes.len() / 4,
            Self::Operation(Operation::Copy(copy)) => 1 + (copy.staged.len() >> 12).min(4096),
            _ => 1,
        }
    }
}

/// Whether each node follows the one before it, so that none can run beside another.
pub fn is_chain(nodes: &[Node]) -> bool {
    nodes.iter().enumerate().skip(1).all(|(index, node)| node.after.contains(&(index - 1)))
}

impl Operation {
    pub fn is_kernel(&self) -> bool {
        matches!(self, Self::Kernel(_))
    }

    pub fn event(&self) -> Option<usize> {
        match self {
            Self::Record(event) | Self::Wait(event) => Some(*event),
            _ => None,
        }
    }

    pub fn node_type(&self) -> CUgraphNodeType {
        match self {
            Self::Nothing => CU_GRAPH_NODE_TYPE_EMPTY,
            Self::Kernel(_) => CU_GRAPH_NODE_TYPE_KERNEL,
            Self::Copy(_) => CU_GRAPH_NODE_TYPE_MEMCPY,
            Self::Fill(_) => CU_GRAPH_NODE_TYPE_MEMSET,
            Self::Child(..) => CU_GRAPH_NODE_TYPE_GRAPH,
            Self::Host(_) => CU_GRAPH_NODE_TYPE_HOST,
            Self::Value(_) => CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
            Self::Record(_) => CU_GRAPH_NODE_TYPE_EVENT_RECORD,
            Self::Wait(_) => CU_GRAPH_NODE_TYPE_WAIT_EVENT,
            Self::Allocate(_) => CU_GRAPH_NODE_TYPE_MEM_ALLOC,
            Self::Free(_) => CU_GRAPH_NODE_TYPE_MEM_FREE,
        }
    }
}

impl Edge {
    /// `None` is an ordinary edge.
    pub fn from_data(data: &CUgraphEdgeData) -> Result<Option<Self>> {
        ensure!(data.to_port == 0 && data.reserved == [0; 5], "the edge's unused fields are not 0");
        match (data.from_port.into(), CUgraphDependencyType(data.type_.into())) {
            (CU_GRAPH_KERNEL_NODE_PORT_DEFAULT, CU_GRAPH_DEPENDENCY_TYPE_DEFAULT) => Ok(None),
            (CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, CU_GRAPH_DEPENDENCY_TYPE_DEFAULT) => {
                Ok(Some(Self::LaunchOrder))
            }
            (CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC) => {
                Ok(Some(Self::Programmatic))
            }
            (port, kind) => Err(Error::unmodelled(format_args!("{kind:?} from port {port}"))),
        }
    }

    pub fn data(self) -> CUgraphEdgeData {
        let (port, kind) = match self {
            Self::LaunchOrder => {
                (CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, CU_GRAPH_DEPENDENCY_TYPE_DEFAULT)
            }
            Self::Programmatic => {
                (CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
            }
        };
        CUgraphEdgeData { from_port: port as u8, type_: kind.0 as u8, ..Default::default() }
    }
}
