//! Driver handles that the shim owns: what each kind needs, and the one type that releases them all.

mod calls;
mod kinds;
mod owner;

pub(crate) use self::calls::{adoption_calls, handle_calls};
pub(crate) use self::kinds::{Kind, Span};
pub(crate) use self::owner::{Close, Later, Owner, Ready, When, is_default_stream};
