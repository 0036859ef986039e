//! The drop-in OpenCL layer. `docs/layer.md` is its manual.
//!
//! The handle that a host holds is always the driver's own program, its *front*. Where a build is
//! *served*, the front stays unbuilt, and kernels come from a verified program behind it. Each
//! hook returns `None` for a call that the driver should answer as it is.

mod build;
mod call;
mod driver;
mod entry;
mod extensions;
mod kernels;
mod link;
mod opencl_c;
mod programs;
mod queries;
mod served;
mod setup;
mod spirv;
mod tables;
