//! Finding what the program has not given back.

use crate::driver::Driver;
use crate::findings::{KEPT, Leak, say};
use crate::state::block::Kind;
use crate::state::module::Module;
use crate::system::processes;

impl Driver {
    pub fn leaks(&self) -> Vec<Leak> {
        let mut leaks = self.findings.abandoned.clone();
        leaks.extend(self.live_objects());
        leaks
    }

    /// Remembers as leaks the objects that are about to go with `context`.
    pub fn note_abandoned(&mut self, context: usize) {
        let room = KEPT - self.findings.abandoned.len();
        let owned = self.live_objects().into_iter().filter(|leak| leak.context == Some(context));
        self.findings.abandoned.extend(owned.take(room).map(|leak| Leak {
            details: leak.details + ", still alive when its context ended",
            context: None,
            ..leak
        }));
    }

    fn live_objects(&self) -> Vec<Leak> {
        let mut leaks = Vec::new();
        let mut add = |kind, handle: usize, context, details| {
            leaks.push(Leak { kind, handle: handle as u64, details, context });
        };
        for (handle, context) in self.contexts.iter() {
            let (device, retains) = (context.device, context.retains);
            if !context.is_primary {
                add("context", handle, None, format!(" on device {device}"));
            } else if retains > 0 {
                let details = format!(" of device {device}, with {retains} retains unreleased");
                add("primary context", handle, None, details);
            }
        }
        for (handle, stream) in self.streams.iter().filter(|(_, stream)| !stream.is_default) {
            add(self.streams.noun, handle, Some(stream.context), String::new());
        }
        for (handle, event) in self.events.iter() {
            add(self.events.noun, handle, Some(event.context), String::new());
        }
        let is_own = |module: &Module| !module.is_patcher && module.library.is_none();
        for (handle, module) in self.modules.iter().filter(|(_, module)| is_own(module)) {
            add(self.modules.noun, handle, Some(module.context), String::new());
        }
        for (handle, _) in self.graphs.iter() {
            add(self.graphs.noun, handle, None, String::new());
        }
        for (handle, exec) in self.execs.iter() {
            add(self.execs.noun, handle, exec.context, String::new());
        }
        for (handle, _) in self.pools.iter().filter(|(_, pool)| pool.is_owned()) {
            add(self.pools.noun, handle, None, String::new());
        }
        for (handle, _) in self.physical.iter().filter(|(_, physical)| physical.references > 0) {
            add(self.physical.noun, handle, None, String::new());
        }
        for (handle, texture) in self.textures.iter() {
            add(self.textures.noun, handle, Some(texture.context), String::new());
        }
        for (handle, array) in self.arrays.iter() {
            add(self.arrays.noun, handle, Some(array.context), String::new());
        }
        for (handle, _) in self.libraries.iter() {
            add(self.libraries.noun, handle, None, String::new());
        }
        for (handle, _) in self.links.iter() {
            add(self.links.noun, handle, None, String::new());
        }
        for (handle, _) in self.greens.iter() {
            add(self.greens.noun, handle, None, String::new());
        }
        for (handle, _) in self.user_objects.iter().filter(|(_, it)| it.program.count > 0) {
            add(self.user_objects.noun, handle, None, String::new());
        }
        for (address, reservation) in &self.reservations {
            add(
                "address range",
                *address as usize,
                None,
                format!(" of {} bytes", reservation.size),
            );
        }
        for block in
            self.memory.blocks().filter(|block| block.is_owned() && block.kind != Kind::Array)
        {
            let details = format!(" of {} bytes", block.size);
            add(block.kind.noun(), block.address as usize, block.context, details);
        }
        leaks
    }

    /// Prints what is amiss. After a leak or a misuse it ends the process, if a status is set for that.
    pub fn report_at_exit(&self) {
        for failure in &self.config.failures {
            let (function, left) = (&failure.function, failure.calls_left);
            say!("the failure of {function} was never reached: it needed {left} more calls");
        }
        for (name, launches) in &self.findings.missing_kernels {
            say!("kernel {name:?} has no host function, and did nothing; launches: {launches}");
        }
        let (leaks, misuses) = (self.leaks(), self.findings.misuse_count);
        for leak in leaks.iter().take(KEPT) {
            say!("leaked {leak}");
        }
        if !leaks.is_empty() || misuses > 0 {
            say!("at exit, leaks: {}, misuses: {misuses}", leaks.len());
            if let Some(code) = self.config.exit_code {
                processes::flush_c_streams();
                processes::exit_now(code);
            }
        }
    }
}
