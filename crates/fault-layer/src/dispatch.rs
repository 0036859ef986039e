//! The layer's entry points. Each counts the call, may fail it, and passes it to a hook or on to
//! the driver. Every OpenCL parameter fits a register or a stack slot, so all are `usize` here.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::{coarse, device, faults, program};

const TABLE_SIZE: usize = 256;

static DRIVER: OnceLock<Vec<usize>> = OnceLock::new();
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

macro_rules! hook_or {
    ($driver:path) => {
        $driver
    };
    ($driver:path, $hook:path) => {
        $hook
    };
}

macro_rules! layer {
    ($($slot:literal $name:ident($($arg:ident)*) $kind:ident $(=> $hook:path)?;)*) => {
        /// The functions of the driver underneath.
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub mod driver {
            $(#[inline]
            pub fn $name([$($arg),*]: [usize; [$(stringify!($arg)),*].len()]) -> usize {
                let address = super::DRIVER.get().map_or(0, |table| table[$slot]);
                // SAFETY: the slot holds this function, and the arguments are the application's.
                unsafe { std::mem::transmute::<usize, extern "C" fn($(word!($arg)),*) -> usize>(address)($($arg),*) }
            })*
        }

        const ENTRIES: &[(usize, &str, *const ())] = &[$({
            extern "C" fn entry($($arg: usize),*) -> usize {
                let arguments = [$($arg),*];
                let call = || hook_or!(driver::$name $(, $hook)?)(arguments);
                intercept($slot, stringify!($name), Kind::$kind, arguments[arguments.len() - 1], call)
            }
            ($slot, stringify!($name), entry as *const ())
        }),*];
    };
}

// The numbers are positions in `cl_icd_dispatch`.
layer! {
    0 clGetPlatformIDs(a b c) Status;
    1 clGetPlatformInfo(a b c d e) Status;
    2 clGetDeviceIDs(a b c d e) Status;
    3 clGetDeviceInfo(a b c d e) Status => device::info;
    4 clCreateContext(a b c d e f) Create => device::create_context;
    6 clRetainContext(a) Retain;
    7 clReleaseContext(a) Release;
    8 clGetContextInfo(a b c d e) Status;
    9 clCreateCommandQueue(a b c d) Create;
    123 clCreateCommandQueueWithProperties(a b c d) Create;
    10 clRetainCommandQueue(a) Retain;
    11 clReleaseCommandQueue(a) Release;
    12 clGetCommandQueueInfo(a b c d e) Status;
    14 clCreateBuffer(a b c d e) Create;
    146 clCreateBufferWithProperties(a b c d e f) Create;
    20 clGetMemObjectInfo(a b c d e) Status;
    17 clRetainMemObject(a) Retain;
    18 clReleaseMemObject(a) Release;
    83 clSetMemObjectDestructorCallback(a b c) Status;
    138 clCreateProgramWithIL(a b c d) Create => program::from_spirv;
    27 clCreateProgramWithBinary(a b c d e f g) Create => program::from_binary;
    28 clRetainProgram(a) Retain;
    29 clReleaseProgram(a) Release;
    30 clBuildProgram(a b c d e f) Status => program::build;
    32 clGetProgramInfo(a b c d e) Status => program::info;
    33 clGetProgramBuildInfo(a b c d e f) Status => program::build_info;
    34 clCreateKernel(a b c) Create => program::create_kernel;
    35 clCreateKernelsInProgram(a b c d) Status => program::create_kernels;
    36 clRetainKernel(a) Retain;
    37 clReleaseKernel(a) Release => coarse::release_kernel;
    38 clSetKernelArg(a b c d) Status => coarse::set_value;
    134 clSetKernelArgSVMPointer(a b c) Status => coarse::set_pointer;
    135 clSetKernelExecInfo(a b c d) Status => coarse::set_reachable;
    39 clGetKernelInfo(a b c d e) Status => program::kernel_info;
    40 clGetKernelWorkGroupInfo(a b c d e f) Status;
    142 clGetKernelSubGroupInfo(a b c d e f g h) Status;
    59 clEnqueueNDRangeKernel(a b c d e f g h i) Enqueue => coarse::launch;
    48 clEnqueueReadBuffer(a b c d e f g h i) Enqueue;
    49 clEnqueueWriteBuffer(a b c d e f g h i) Enqueue;
    50 clEnqueueCopyBuffer(a b c d e f g h i) Enqueue;
    102 clEnqueueFillBuffer(a b c d e f g h i) Enqueue;
    105 clEnqueueMarkerWithWaitList(a b c d) Enqueue;
    106 clEnqueueBarrierWithWaitList(a b c d) Enqueue;
    129 clEnqueueSVMMemcpy(a b c d e f g h) Enqueue => coarse::copy;
    130 clEnqueueSVMMemFill(a b c d e f g h) Enqueue => coarse::fill;
    131 clEnqueueSVMMap(a b c d e f g h) Enqueue => coarse::map;
    132 clEnqueueSVMUnmap(a b c d e) Enqueue => coarse::unmap;
    126 clSVMAlloc(a b c d) Allocate => coarse::allocate;
    127 clSVMFree(a b) Release => coarse::free;
    84 clCreateUserEvent(a b) Create;
    41 clWaitForEvents(a b) Status => coarse::wait;
    42 clGetEventInfo(a b c d e) Status;
    43 clRetainEvent(a) Retain;
    44 clReleaseEvent(a) Release;
    46 clFlush(a) Status;
    47 clFinish(a) Status => coarse::finish;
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
    static OURS: OnceLock<Vec<usize>> = OnceLock::new();
    let mut table = DRIVER.get_or_init(|| array(driver, count as usize).to_vec()).clone();
    ENTRIES.iter().for_each(|&(slot, _, entry)| table[slot] = entry as usize);
    faults::set(&std::env::var("SPVFAULT").unwrap_or_default());
    put(count_out, count);
    put(table_out, OURS.get_or_init(|| table).as_ptr());
    0
}
