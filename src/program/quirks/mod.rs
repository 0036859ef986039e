//! Quirks: what is done differently for a driver, chosen by the device met at run time.

mod choice;
mod drivers;
mod quirk;
mod table;

pub use choice::{QuirkChoice, rewrite_alone};
pub(super) use drivers::{facts_of, is_intel_gpu, is_rusticl, is_strict};
pub(super) use quirk::Policy;
pub use quirk::Quirk;
