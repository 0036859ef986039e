//! One function for each OpenCL call that the layer intercepts, under that call's name. A hook
//! returns `None` to let the driver answer the call as it is.
#![allow(non_snake_case)]

mod build;
mod create;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod dlsym;
mod entry;
mod extensions;
mod icd_layer;
mod kernels;
mod link;
mod queries;
