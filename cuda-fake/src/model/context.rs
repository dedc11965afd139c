//! Which context a call means, and what ends with one.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::driver::Driver;
use crate::error::{Result, ensure, error};
use crate::findings::MisuseKind;
use crate::state::context::Context;
use crate::state::context_stack::top;
use crate::state::graph::device_updated;
use crate::state::limits::STACK_SIZE;

impl Driver {
    pub fn context(&self, handle: usize) -> Result<&Context> {
        let handle = self.green_behind(handle).map_or(handle, |(_, green)| green.primary);
        self.contexts.get(handle).map_err(|error| error.with_code(CUDA_ERROR_INVALID_CONTEXT))
    }

    /// Checks that a context, or the current one for null, can be used. A green one means its primary.
    pub fn active(&self, context: CUcontext) -> Result<usize> {
        let handle = if context.is_null() { top() } else { context as usize };
        ensure!(handle != 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
        let handle = self.green_behind(handle).map_or(handle, |(_, green)| green.primary);
        let active = self.contexts.get(handle).is_ok_and(|context| context.id.is_some());
        if !active && !context.is_null() {
            self.context(handle)?;
        }
        ensure!(active, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was reset or destroyed");
        Ok(handle)
    }

    pub fn current(&self) -> Result<usize> {
        self.active(std::ptr::null_mut())
    }

    /// Frees and copies need no current context, but fail with one that has been reset.
    pub fn refuse_reset_current(&self) -> Result {
        match self.current() {
            Err(error) if error.code == CUDA_ERROR_CONTEXT_IS_DESTROYED => Err(error),
            _ => Ok(()),
        }
    }

    pub fn device_of(&self, context: usize) -> Result<usize> {
        Ok(self.context(context)?.device)
    }

    pub fn stack_size(&self, context: usize) -> Result<usize> {
        Ok(self.context(context)?.limits.get(&CU_LIMIT_STACK_SIZE.0).map_or(STACK_SIZE, |it| *it))
    }

    pub fn primary(&self, device: CUdevice) -> Result<usize> {
        Ok(self.devices[self.device(device)?].primary)
    }
}

impl Call {
    pub fn retain_primary(&mut self, handle: usize) -> Result {
        let id = self.new_id();
        let primary = self.contexts.get_mut(handle)?;
        primary.retains += 1;
        primary.id.get_or_insert(id);
        Ok(())
    }

    pub fn release_primary(&mut self, handle: usize) -> Result {
        if self.context(handle)?.retains == 1 {
            self.drain(handle);
        }
        let primary = self.contexts.get_mut(handle)?;
        let device = primary.device;
        primary.retains = primary.retains.checked_sub(1).ok_or_else(|| {
            error!(CUDA_ERROR_INVALID_CONTEXT, "device {device}'s primary context is not retained")
                .misuse(MisuseKind::DoubleFree)
        })?;
        if primary.retains == 0 {
            self.note_abandoned(handle);
            self.clear(handle)?;
        }
        Ok(())
    }

    /// Lets the context's queued work finish, as a call that frees memory does.
    pub fn drain(&mut self, context: usize) {
        let ends = self.queues.ends(context);
        self.run_until(&ends);
        self.note_context_idle(context);
    }

    /// Destroys what a context owns.
    pub fn clear(&mut self, context: usize) -> Result {
        self.abandon_captures(context);
        self.streams.lose(|stream| stream.context == context);
        self.events.lose(|event| event.context == context);
        self.modules.lose(|module| module.context == context);
        self.functions.lose(|function| function.context == context);
        self.execs.lose(|exec| exec.context == Some(context));
        self.graphs.lose(|graph| device_updated(&graph.nodes) == Some(context));
        self.arrays.lose(|array| array.context == context);
        self.textures.lose(|texture| texture.context == context);
        self.memory.lose(context);
        self.contexts.values_mut().for_each(|other| other.peers.retain(|peer| *peer != context));
        let state = self.contexts.get_mut(context)?;
        (state.id, state.default_streams, state.peers) = Default::default();
        (state.limits, state.cache_config) = Default::default();
        Ok(())
    }
}
