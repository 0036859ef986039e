//! What each of the host's program and kernel handles stands for.

pub mod host;
pub mod kernel;
pub mod program;
pub mod served;
pub mod setup;
pub mod turn;
