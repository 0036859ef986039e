//! Rewrites that a caller asks for, whatever the driver: linking, slicing and specialising.

mod dynamic_shared;
mod fuse;
mod hollow;
mod link;
mod slice;
mod specialise;

pub use dynamic_shared::pass_dynamic_shared_memory;
pub use hollow::hollow_out;
pub use link::link;
pub use slice::Slicer;
pub use specialise::specialise;
