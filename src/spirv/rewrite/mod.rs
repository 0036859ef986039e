//! Changes to a module: linking, slicing, hosting variables, and the edits behind quirks.

mod draft;
mod edits;
mod emit;
mod fuse;
mod hazards;
mod link;
mod mend;
mod names;
mod order;
mod printf;
mod prune;
mod reach;
mod slice;
mod specialise;
mod usage;
mod variables;

pub(crate) use draft::Draft;
pub(crate) use fuse::FUSED_POINTERS;
pub(crate) use link::link;
pub(crate) use printf::RELAXED_PRINTF;
pub(crate) use slice::Slicer;
pub(crate) use specialise::specialise;
pub(crate) use usage::Usage;
pub(crate) use variables::{
    BIND_KERNEL, HostedVariable, Initial, Route, Table, Wanted, host_in_slots, pass_dynamic_shared_memory,
};

/// Why a module could not be rewritten.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RewriteError(String);

pub(crate) type Result<T> = std::result::Result<T, RewriteError>;

pub(super) fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(RewriteError(reason.into()))
}
