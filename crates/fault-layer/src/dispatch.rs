//! The layer's entry points. Each counts the call, may fail it, and passes it to a hook or on to
//! the driver. Every OpenCL parameter fits a register or a stack slot, so all are `usize` here.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use opencl_sys::cl_icd::cl_icd_dispatch;

use crate::{coarse, device, faults, program};

const TABLE_SIZE: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

static DRIVER: [AtomicUsize; TABLE_SIZE] = [const { AtomicUsize::new(0) }; TABLE_SIZE];
static CALLS: [AtomicI64; TABLE_SIZE] = [const { AtomicI64::new(0) }; TABLE_SIZE];
pub static REFERENCES: AtomicI64 = AtomicI64::new(0);
pub static REACHABLE: AtomicI64 = AtomicI64::new(0);
pub static EVENTS: AtomicI64 = AtomicI64::new(0);
pub static BINARY_FETCHES: AtomicI64 = AtomicI64::new(0);
static INJECTED: AtomicI64 = AtomicI64::new(0);

/// How a call reports failure, and what it does to the count of references.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Status,
    /// Returns an object, with the status through its last parameter.
    Create,
    /// Returns memory or null.
    Allocate,
    /// Returns a status, with an event through its last parameter.
    Enqueue,
    Retain,
    /// A release is never made to fail, because the caller could not recover from that.
    Release,
}

pub fn status(code: i32) -> usize {
    code as u32 as usize
}

pub fn is_ok(status: usize) -> bool {
    status as i32 == 0
}

/// Writes through a pointer that the application gave, unless it is null.
pub fn put<T>(pointer: usize, value: T) {
    if pointer != 0 {
        // SAFETY: the OpenCL call in hand defines this parameter as a pointer to a `T`.
        unsafe { (pointer as *mut T).write(value) };
    }
}

/// Borrows an array that the application gave, for the length of the call.
pub fn array<'a, T>(pointer: usize, length: usize) -> &'a [T] {
    // SAFETY: the OpenCL call in hand defines this parameter as an array of this length.
    if pointer == 0 { &[] } else { unsafe { std::slice::from_raw_parts(pointer as *const T, length) } }
}

pub fn string(pointer: usize) -> String {
    if pointer == 0 {
        String::new()
    } else {
        // SAFETY: the OpenCL call in hand defines this parameter as a C string.
        unsafe { std::ffi::CStr::from_ptr(pointer as _) }.to_string_lossy().into_owned()
    }
}

/// Answers a `clGet…Info` call, given its last three parameters.
pub fn answer(bytes: &[u8], [size, out, needed]: [usize; 3]) -> usize {
    put(needed, bytes.len());
    if out != 0 && size < bytes.len() {
        return status(-30);
    }
    bytes.iter().enumerate().filter(|_| out != 0).for_each(|(at, &byte)| put(out + at, byte));
    0
}

/// The driver's answer to a `clGet…Info` call, without the final NUL.
pub fn ask(query: impl Fn(usize, usize, usize) -> usize) -> String {
    let mut size: usize = 0;
    query(0, 0, (&raw mut size) as usize);
    let mut bytes = vec![0u8; size];
    query(size, bytes.as_mut_ptr() as usize, 0);
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
}

#[inline]
fn intercept(slot: usize, name: &str, kind: Kind, last: usize, call: impl FnOnce() -> usize) -> usize {
    CALLS[slot].fetch_add(1, Relaxed);
    if let Some(code) = (kind != Kind::Release).then(|| faults::injected(name)).flatten() {
        INJECTED.fetch_add(1, Relaxed);
        put(if kind == Kind::Create { last } else { 0 }, code);
        return if matches!(kind, Kind::Create | Kind::Allocate) { 0 } else { status(code) };
    }
    let result = call();
    let change = match kind {
        Kind::Create | Kind::Allocate => i64::from(result != 0),
        Kind::Enqueue => i64::from(is_ok(result) && last != 0),
        Kind::Retain => i64::from(is_ok(result)),
        Kind::Release => -1,
        Kind::Status => 0,
    };
    if change != 0 {
        REFERENCES.fetch_add(change, Relaxed);
    }
    result
}

macro_rules! word {
    ($name:ident) => {
        usize
    };
}

macro_rules! slot {
    ($name:ident) => {
        std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name) / size_of::<usize>()
    };
}

macro_rules! hook_or {
    ($driver:path) => {
        $driver
    };
    ($driver:path, $hook:path) => {
        $hook
    };
}

macro_rules! layer {
    ($($name:ident($($arg:ident)*) $kind:ident $(=> $hook:path)?;)*) => {
        /// The functions of the driver underneath.
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub mod driver {
            $(#[inline]
            pub fn $name([$($arg),*]: [usize; [$(stringify!($arg)),*].len()]) -> usize {
                let address = super::DRIVER[slot!($name)].load(super::Relaxed);
                // SAFETY: the slot holds this function, and the arguments are the application's.
                unsafe { std::mem::transmute::<usize, extern "C" fn($(word!($arg)),*) -> usize>(address)($($arg),*) }
            })*
        }

        const ENTRIES: &[(usize, &str, *const ())] = &[$({
            extern "C" fn entry($($arg: usize),*) -> usize {
                let arguments = [$($arg),*];
                let call = || hook_or!(driver::$name $(, $hook)?)(arguments);
                intercept(slot!($name), stringify!($name), Kind::$kind, arguments[arguments.len() - 1], call)
            }
            (slot!($name), stringify!($name), entry as *const ())
        }),*];
    };
}

layer! {
    clGetPlatformIDs(a b c) Status;
    clGetPlatformInfo(a b c d e) Status;
    clGetDeviceIDs(a b c d e) Status;
    clGetDeviceInfo(a b c d e) Status => device::info;
    clCreateContext(a b c d e f) Create => device::create_context;
    clRetainContext(a) Retain;
    clReleaseContext(a) Release;
    clGetContextInfo(a b c d e) Status;
    clCreateCommandQueue(a b c d) Create;
    clCreateCommandQueueWithProperties(a b c d) Create;
    clRetainCommandQueue(a) Retain;
    clReleaseCommandQueue(a) Release;
    clGetCommandQueueInfo(a b c d e) Status;
    clCreateBuffer(a b c d e) Create;
    clCreateBufferWithProperties(a b c d e f) Create;
    clGetMemObjectInfo(a b c d e) Status;
    clRetainMemObject(a) Retain;
    clReleaseMemObject(a) Release;
    clSetMemObjectDestructorCallback(a b c) Status;
    clCreateProgramWithIL(a b c d) Create => program::from_spirv;
    clCreateProgramWithBinary(a b c d e f g) Create => program::from_binary;
    clRetainProgram(a) Retain;
    clReleaseProgram(a) Release;
    clBuildProgram(a b c d e f) Status => program::build;
    clGetProgramInfo(a b c d e) Status => program::info;
    clGetProgramBuildInfo(a b c d e f) Status => program::build_info;
    clCreateKernel(a b c) Create => program::create_kernel;
    clCreateKernelsInProgram(a b c d) Status => program::create_kernels;
    clRetainKernel(a) Retain;
    clReleaseKernel(a) Release => coarse::release_kernel;
    clSetKernelArg(a b c d) Status => coarse::set_value;
    clSetKernelArgSVMPointer(a b c) Status => coarse::set_pointer;
    clSetKernelExecInfo(a b c d) Status => coarse::set_reachable;
    clGetKernelInfo(a b c d e) Status => program::kernel_info;
    clGetKernelWorkGroupInfo(a b c d e f) Status;
    clGetKernelSubGroupInfo(a b c d e f g h) Status;
    clEnqueueNDRangeKernel(a b c d e f g h i) Enqueue => coarse::launch;
    clEnqueueReadBuffer(a b c d e f g h i) Enqueue;
    clEnqueueWriteBuffer(a b c d e f g h i) Enqueue;
    clEnqueueCopyBuffer(a b c d e f g h i) Enqueue;
    clEnqueueFillBuffer(a b c d e f g h i) Enqueue;
    clEnqueueMarkerWithWaitList(a b c d) Enqueue;
    clEnqueueBarrierWithWaitList(a b c d) Enqueue;
    clEnqueueSVMMemcpy(a b c d e f g h) Enqueue => coarse::copy;
    clEnqueueSVMMemFill(a b c d e f g h) Enqueue => coarse::fill;
    clEnqueueSVMMap(a b c d e f g h) Enqueue => coarse::map;
    clEnqueueSVMUnmap(a b c d e) Enqueue => coarse::unmap;
    clSVMAlloc(a b c d) Allocate => coarse::allocate;
    clSVMFree(a b) Release => coarse::free;
    clCreateUserEvent(a b) Create;
    clWaitForEvents(a b) Status => coarse::wait;
    clGetEventInfo(a b c d e) Status;
    clRetainEvent(a) Retain;
    clReleaseEvent(a) Release;
    clFlush(a) Status;
    clFinish(a) Status => coarse::finish;
}

pub fn count(name: &str) -> Option<i64> {
    let counter = match name {
        "*" => return Some(CALLS.iter().map(|calls| calls.load(Relaxed)).sum()),
        "references" => &REFERENCES,
        "reachable" => &REACHABLE,
        "events" => &EVENTS,
        "injected" => &INJECTED,
        "binary fetches" => &BINARY_FETCHES,
        _ => &CALLS[ENTRIES.iter().find(|(_, known, _)| *known == name)?.0],
    };
    Some(counter.load(Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(name: u32, size: usize, out: usize, needed: usize) -> i32 {
    const API_VERSION: u32 = 0x4240;
    if name == API_VERSION { answer(&100u32.to_ne_bytes(), [size, out, needed]) as i32 } else { -30 }
}

#[unsafe(no_mangle)]
extern "C" fn clInitLayer(count: u32, driver: usize, count_out: usize, table_out: usize) -> i32 {
    start(count, driver, count_out, table_out)
}

#[unsafe(no_mangle)]
extern "C" fn clInitLayerWithProperties(
    count: u32,
    driver: usize,
    count_out: usize,
    table_out: usize,
    _: usize,
) -> i32 {
    start(count, driver, count_out, table_out)
}

/// The ICD loader copies the table, so without this valgrind would find it leaked.
static TABLE: std::sync::atomic::AtomicPtr<usize> = std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());

fn start(count: u32, driver: usize, count_out: usize, table_out: usize) -> i32 {
    let table: &mut [usize] = array(driver, count as usize).to_vec().leak();
    TABLE.store(table.as_mut_ptr(), Relaxed);
    // A layer that is listed twice acts once.
    if DRIVER[0].load(Relaxed) == 0 {
        DRIVER.iter().zip(&*table).for_each(|(slot, &address)| slot.store(address, Relaxed));
        ENTRIES.iter().for_each(|&(slot, _, entry)| table[slot] = entry as usize);
        faults::set(&std::env::var("SPVFAULT").unwrap_or_default());
    }
    put(count_out, count);
    put(table_out, table.as_ptr());
    0
}

#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    DRIVER.iter().for_each(|slot| slot.store(0, Relaxed));
    0
}
