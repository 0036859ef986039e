//! The C interface. Each function checks its arguments, calls the core and maps the error.
//! `include/spvload.h` is generated from here, and its first lines are every function's contract.
#![allow(non_camel_case_types, missing_docs, clippy::missing_safety_doc)]

mod error;
mod function;
mod launch;
mod loader;
mod log;
mod module;
mod options;
mod sized;

/// `cl_context`
pub struct _cl_context;
/// `cl_device_id`
pub struct _cl_device_id;
/// `cl_command_queue`
pub struct _cl_command_queue;
/// `cl_program`
pub struct _cl_program;
/// `cl_kernel`
pub struct _cl_kernel;
/// `cl_event`
pub struct _cl_event;
/// `cl_mem`
pub struct _cl_mem;
/// `cl_sampler`
pub struct _cl_sampler;
