//! From a prepared module to verified programs on one device.

mod device_library;
mod dump;
mod isolation;
mod plan;
mod programs;
mod quirks;
mod recent;
mod verify;

pub use device_library::is_supplied;
pub(super) use isolation::Isolation;
pub use isolation::serve_isolated_build;
pub(super) use plan::Plan;
pub(crate) use plan::with_every_quirk;
pub use programs::Counters;
pub(super) use programs::{Programs, Purpose};
pub use quirks::Quirk;
pub(super) use quirks::QuirkChoice;
pub(super) use verify::Verified;
