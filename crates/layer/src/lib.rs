//! The drop-in OpenCL layer. `docs/layer.md` is its manual.
//!
//! The handle that the host program holds is always the driver's own program, called its *front*.
//! When a build is *served*, the front stays unbuilt, and kernels come from a verified program that
//! spvload has built or loaded. Each folder imports only from those listed before it.

mod driver;

mod programs;

mod hooks;
