//! One function for each OpenCL call that the layer intercepts, under that call's name. A hook
//! returns `None` to let the driver answer the call as it is.
#![allow(non_snake_case)]

mod build;
mod create;
mod entry;
mod extensions;
mod kernels;
mod link;
mod queries;
