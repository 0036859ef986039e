//! A program's builds, kept so that they can be made again ahead of time, on any device.

mod build;
#[cfg(feature = "recordings")]
pub mod file;
mod replay;

pub use build::{Recorded, Step, Unit};
pub use replay::Replayed;
