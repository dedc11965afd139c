//! Which changes an executable graph takes.

use cuda_sys::driver::*;

use crate::state::exec::Exec;
use crate::state::work::{Fill, Node, Operation, Transfer};

impl Exec {
    /// Why one operation cannot take the place of another, if it cannot.
    pub fn refusal(&self, old: &Operation, new: &Operation) -> Option<CUgraphExecUpdateResult> {
        let allowed = match (old, new) {
            (Operation::Nothing, Operation::Nothing)
            | (Operation::Host(_), Operation::Host(_))
            | (Operation::Value(_), Operation::Value(_))
            | (Operation::Record(_), Operation::Record(_))
            | (Operation::Wait(_), Operation::Wait(_)) => true,
            (Operation::Kernel(old), Operation::Kernel(new))
                if (old.context, &old.partition) != (new.context, &new.partition) =>
            {
                return Some(CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE);
            }
            (Operation::Kernel(old), Operation::Kernel(new)) => {
                let (old, new) = (old.attributes, new.attributes);
                let changed = old.cooperative != new.cooperative
                    || (self.uses_node_priority() && old.priority != new.priority);
                return changed.then_some(CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED);
            }
            (Operation::Copy(old), Operation::Copy(new)) => {
                let kinds = |copy: &Transfer| [copy.to, copy.from].map(|it| (it.claim, it.pooled));
                let whole = |copy: &Transfer| (copy.to.rows, copy.from.rows, copy.size());
                let lines = old.is_line() && new.is_line();
                kinds(old) == kinds(new) && (lines || whole(old) == whole(new))
            }
            (Operation::Fill(old), Operation::Fill(new)) => {
                let shape = |fill: &Fill| (fill.width, fill.height, fill.to.pitch, fill.element);
                (old.height, new.height) == (1, 1) || shape(old) == shape(new)
            }
            (Operation::Child(old, _), Operation::Child(new, _)) => {
                return self.first_refusal(old, new).map(|(why, _)| why);
            }
            _ => return Some(CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED),
        };
        (!allowed).then_some(CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED)
    }

    /// Likewise for whole graphs, with the new node that is at fault, or 0.
    pub fn first_refusal(
        &self,
        old: &[Node],
        new: &[Node],
    ) -> Option<(CUgraphExecUpdateResult, usize)> {
        if old.len() != new.len() {
            return Some((CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, 0));
        }
        old.iter().zip(new).find_map(|(old, new)| {
            let why = match old.after == new.after && old.edges == new.edges {
                true => self.refusal(&old.operation, &new.operation)?,
                false => CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED,
            };
            Some((why, new.id))
        })
    }
}
