//! Loads SPIR-V on OpenCL, and does not take the driver's word for it.
//!
//! A [`Loader`] makes [`Module`]s, and a module gives [`Kernel`]s. All three are cheap handles
//! that can be cloned and shared between threads. A module is built for a device at its first use
//! there, and checked: every kernel that it declares must exist. Only a program that passed is
//! cached. A module that failed gives [`ErrorKind::SharedObjectInitFailed`] at every later
//! launch, with a [`Diagnosis`].
//!
//! ```
//! use spvload::opencl3::{command_queue::CommandQueue, memory::*, types::CL_BLOCKING};
//! use spvload::{Arg, Launch, Loader};
//!
//! let loader = Loader::new()?;
//! let context = loader.default_device()?.context()?;
//! let queue = CommandQueue::create_default(&context, 0)?;
//! let fill = loader.load_file("spirv/fixtures/basic.spv")?.kernel("fill")?;
//!
//! let mut numbers = [0u32; 4];
//! // SAFETY: the kernel writes one element for each of the 4 work-items.
//! unsafe {
//!     let buffer = Buffer::<u32>::create(&context, CL_MEM_READ_WRITE, 4, std::ptr::null_mut())?;
//!     fill.launch(&Launch::new(&queue, [4]), &[Arg::buffer(&buffer), Arg::value(&10u32)])?;
//!     queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut numbers, &[])?;
//! }
//! assert_eq!(numbers, [10, 11, 12, 13]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Loading a module trusts it, as `dlopen` trusts a library. Launching is `unsafe`, but safe calls
//! such as [`Module::variable`] and [`Kernel::attributes`] run the module's own helper kernels, and
//! on a CPU driver those run in this process. [`spirv::Spirv`] reads a module without trusting it.
//!
//! The library never prints. Warnings go to the [`log`] crate.
#![deny(unsafe_code)]

mod cache;
mod cl;
mod container;
mod error;
mod loader;
mod program;
mod runtime;
pub mod spirv;
mod sync;
mod text;
#[doc(hidden)]
pub mod unstable;

/// The version of opencl3 whose contexts, queues, buffers and events this crate takes.
pub use opencl3;

pub use cache::{Cache, CacheEntry, Removed};
pub use cl::{Feature, PointerKind};
pub use error::{Cause, Diagnosis, Error, ErrorKind, Result};
pub use loader::{Device, DriverArgument, Kernel, Launch, Loader, LoaderBuilder, Module, Passing, Registry};
pub use program::{BuildMode, Counters, Quirk, Source, is_supplied};
pub use runtime::{Allocation, Allocator, Arg, Attributes, Variable};
pub use spirv::conventions::is_helper_kernel;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
