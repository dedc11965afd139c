//! Putting a race into words, which do not depend on which operation ran first.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::findings::{Findings, KEPT, MisuseKind};
use crate::names::plain_name;
use crate::race::area::overlap;
use crate::race::record::{Action, Op, Place, Record, Use};

/// The allocation that a race is in.
#[derive(Clone)]
pub struct Subject {
    pub id: u64,
    pub noun: &'static str,
    pub range: Range<u64>,
}

impl Subject {
    fn bytes(&self, range: &Range<u64>) -> String {
        let Range { start, end } = self.range;
        let (first, last) = (range.start - start, range.end - start);
        format!("bytes {first}..{last} of {} {start:#x} ({} bytes)", self.noun, end - start)
    }
}

pub struct Race {
    subject: Subject,
    /// The one that a wait should put first.
    first: Record,
    second: Record,
}

impl Race {
    pub fn new(subject: &Subject, a: &Record, b: &Record) -> Self {
        let rank = |it: &Record| (it.op.origin.number, path(&it.op));
        // No wait makes it right to use memory after its free.
        let is_b_first = match (a.kind, b.kind) {
            (Use::Free, Use::Allocate) | (Use::Allocate, Use::Free) => rank(b) < rank(a),
            (Use::Free, _) => true,
            (_, Use::Free) => false,
            _ => rank(b) < rank(a),
        };
        let (first, second) = if is_b_first { (b, a) } else { (a, b) };
        Self { subject: subject.clone(), first: first.clone(), second: second.clone() }
    }

    pub fn is_between(&self, subject: &Subject, a: &Record, b: &Record) -> bool {
        let has =
            |it: &Record| [&self.first, &self.second].iter().any(|r| Arc::ptr_eq(&r.op, &it.op));
        self.subject.id == subject.id && has(a) && has(b)
    }

    fn cure(&self) -> String {
        let (first, second) = (&self.first.op, &self.second.op);
        let (from, to) = (first.origin.place, second.origin.place);
        if first.origin.number == second.origin.number {
            "make the graph's second node depend on the first".into()
        } else if to == Place::Host {
            format!("call cuStreamSynchronize on {from} between the two")
        } else {
            format!(
                "call cuEventRecord on {from} after the first, and cuStreamWaitEvent on {to} before \
                 the second"
            )
        }
    }
}

fn path(op: &Op) -> Vec<usize> {
    op.node.iter().flat_map(|(parents, index)| parents.iter().chain([index])).copied().collect()
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => write!(f, "the host"),
            Self::Legacy(id) => write!(f, "the legacy stream {id:#x}"),
            Self::PerThread(id) => write!(f, "the per-thread stream {id:#x}"),
            Self::Stream(handle) => write!(f, "stream {handle:#x}"),
        }
    }
}

fn name(op: &Op) -> String {
    let action = match &op.action {
        Action::Kernel(entry) => format!("kernel {:?}", entry.name),
        Action::Other(noun) if op.node.is_some() => format!("the {noun}"),
        Action::Other(_) => plain_name(op.origin.symbol).into(),
    };
    let path: Vec<_> = path(op).iter().map(usize::to_string).collect();
    if path.is_empty() { action } else { format!("{action} at graph node {}", path.join(".")) }
}

fn describe(Record { op, kind, .. }: &Record) -> String {
    let verb = match kind {
        Use::Read => "read",
        Use::Write => "written",
        Use::Atomic => "updated atomically",
        Use::Unknown => "used",
        Use::Wait => "waited on",
        Use::Allocate => "allocated",
        Use::Free => "freed",
    };
    format!("{verb} by {} (call {}) on {}", name(op), op.origin.number, op.origin.place)
}

/// Reports each race once, though a loop repeats it.
#[derive(Default)]
pub struct Reporter(HashSet<(u64, [String; 2])>);

impl Reporter {
    fn is_new(&mut self, subject: &Subject, ops: [Option<&Op>; 2]) -> bool {
        let key = |op: &Op| format!("{} {}", name(op), op.origin.place);
        let mut ops = ops.map(|op| op.map(key).unwrap_or_default());
        ops.sort();
        let key = (subject.id, ops);
        if self.0.len() < KEPT { self.0.insert(key) } else { !self.0.contains(&key) }
    }

    pub fn race(&mut self, race: &Race, findings: &mut Findings) {
        let Race { subject, first, second } = race;
        if self.is_new(subject, [Some(&first.op), Some(&second.op)]) {
            let text = format!(
                "nothing orders two uses of {}\n  first:  {}\n  second: {}\n  cure:   {}",
                subject.bytes(&overlap(&first.range, &second.range)),
                describe(first),
                describe(second),
                race.cure(),
            );
            findings.misuse(MisuseKind::Race, &name(&second.op), text);
        }
    }

    /// Reports that the host changed `range`, which `copy` uses.
    pub fn change(&mut self, subject: &Subject, copy: &Record, findings: &mut Findings) {
        if self.is_new(subject, [Some(&copy.op), None]) {
            let text = format!(
                "the host changed {} under a queued copy\n  first:  {}\n  second: written by the \
                 host\n  cure:   call cuStreamSynchronize on {} between the two",
                subject.bytes(&copy.range),
                describe(copy),
                copy.op.origin.place,
            );
            findings.misuse(MisuseKind::Race, &name(&copy.op), text);
        }
    }
}
