//! Changes that more than one pass or tool makes. Most are methods of [`Draft`](super::ir::Draft).

pub mod arguments;
mod holders;
pub mod mover;
mod names;
mod order;
mod passing;
pub mod printf;
mod remove;
mod subgroups;
