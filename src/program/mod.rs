//! Gets verified programs: input, a device and options go in, and a program or a diagnosis comes
//! out. Nothing here launches a kernel.
//!
//! | step | type | needs |
//! | --- | --- | --- |
//! | Read, scan and link | [`Prepared`] | a [`Source`] |
//! | Apply quirks, and cut into parts | `Plan` | a device's abilities |
//! | Load or build each part, verify it, and remember the outcome | [`Programs`] | a [`Target`] |
//!
//! The [`Pipeline`] holds what all modules share: the settings, both caches and the workers. Every
//! caller comes in through [`Pipeline::ask`].
#![allow(missing_docs)]

mod answers;
mod choice;
mod compiler_settings;
mod crew;
mod device_library;
mod driver_build;
mod dump;
mod entrance;
mod entry;
mod explain;
mod file;
mod layout;
mod needs;
mod opencl_c;
mod outline;
mod pipeline;
mod plan;
mod prepared;
mod profile;
mod programs;
mod quirks;
mod recent;
pub mod recording;
mod remembered;
mod request;
mod settings;
mod shipped;
mod signature;
mod source;
mod supervision;
mod target;
mod verify;
pub mod worker;

pub use answers::{Answers, KernelAnswers, Queries, Reply};
pub use choice::{gains_from_parts, is_worth_cutting};
pub(crate) use crew::share_out;
pub use device_library::is_supplied;
pub(crate) use driver_build::suspect_descriptors;
pub(crate) use layout::{KernelLayout, VariableLayout};
pub use opencl_c::{OpenClC, Reading};
pub use pipeline::{Counters, Pipeline, Purpose};
pub use plan::slices;
pub use prepared::{Prepared, pass_dynamic_shared_memory, specialise};
pub use profile::{Lack, Ocloc, Profile};
pub use programs::{Programs, SLICES_FOR_WORKERS};
pub use quirks::{Quirk, QuirkChoice, rewrite_alone};
pub use remembered::Remembered;
pub use request::{Account, Answer, DriverCall, Input, Objects, Request};
pub use settings::{BuildMode, MemoryOwner, Settings};
pub use shipped::{Finding, Requirements, Shipped};
pub use source::{Source, image_length};
pub use target::Target;
pub use verify::{Caching, Verified};
