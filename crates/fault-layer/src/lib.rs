//! A test-only OpenCL layer that makes a real driver misbehave, and counts calls.
//!
//! Name the library in `OPENCL_LAYERS`. Faults are a comma-separated list, in `SPVFAULT` or given
//! to [`spvfault_set`]. `K` is a kernel's name, and picks the modules that have it.
//!
//! | fault | effect |
//! | --- | --- |
//! | `mali` | An unresolved import builds with an empty log, without the kernels that reach it. The real driver says which imports those are |
//! | `drop=K`, `drop-warm=K`, `drop-optimised=K` | Hides a kernel: always, in programs from binaries, or without `-cl-opt-disable` |
//! | `rename=K`, `add=K`, `double-args=K` | Makes it `K.1`, adds one of that name, or doubles its argument count |
//! | `reject=K`, `exit=K`, `crash=K`, `hang=K` | What its build does. A hang lasts until the fault is lifted |
//! | `starve=K`, `starve-kernel=K` | Its build, or `clCreateKernel`, gives `CL_OUT_OF_RESOURCES` with a log |
//! | `delay=MS` | Slows each build from SPIR-V |
//! | `refuse-binary`, `crash-binary` | Refuses every program binary, or crashes on it |
//! | `fail=CALL:N:CODE` | Fails the Nth call of that name from now, or of any name for `*` |
//! | `name=TEXT`, `driver=TEXT` | The device's name, and the driver's version |
//! | `extension=NAME`, `no-extension=NAME` | Adds or hides a device extension |
//! | `no-svm`, `no-variables` | The device says that it has no SVM, or no program-scope variables |
//! | `panfrost` | The device has the name and the limits of a Mali-G52 under Mesa: no SVM, buffer addresses, subgroups or doubles |
//! | `no-system-svm` | The device says that its SVM is only coarse-grained, and keeps its USM |
//! | `no-spirv=N` | The Nth device asked, from 0, takes no SPIR-V |
//! | `coarse` | A GPU with only coarse-grained SVM, which faults on any access that OpenCL was not told of, and aborts if memory is freed under a command |
//! | `stall` | With `coarse`, a launch waits until the fault is lifted, and then fails if memory that it declared is gone |
//! | `stub` | Setting arguments and launching succeed without reaching the driver |
//! | `trace=FILE`, `dump=DIR` | Appends a line for each program made, or saves each SPIR-V module |

mod coarse;
mod device;
mod dispatch;
mod edit;
mod faults;
mod mali;
mod program;

use std::ffi::{CStr, c_char};

/// Replaces the faults.
///
/// # Safety
/// `faults` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvfault_set(faults: *const c_char) {
    // SAFETY: the caller vouches for the string.
    faults::set(&unsafe { CStr::from_ptr(faults) }.to_string_lossy());
}

/// How often a function was called. `*` counts all calls, `references` those taken and not
/// released, `injected` the failures made by `fail`, `reachable` the pointers in the last
/// `clSetKernelExecInfo`, `events` the launches that asked for one, and `binary fetches` the
/// requests for a binary or its size. Unknown names give -1.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvfault_count(name: *const c_char) -> i64 {
    // SAFETY: the caller vouches for the string.
    dispatch::count(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).unwrap_or(-1)
}
