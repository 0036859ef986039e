//! Changes that more than one pass or tool makes. Most are methods of [`Draft`](super::ir::Draft).

pub mod arguments;
mod demote;
pub mod inline;
pub mod limbs;
pub mod mover;
mod names;
mod order;
mod passing;
pub mod printf;
mod remove;
pub mod rounds;
mod subgroups;
pub mod warps;
