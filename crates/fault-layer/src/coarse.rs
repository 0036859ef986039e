//! The launch path, and coarse-grained SVM as a GPU has it.
//!
//! In `coarse` mode an allocation's pages are inaccessible, except while it is mapped or named in
//! a running command. So a stray host access faults, and so does a kernel that follows a pointer
//! which was never declared. Commands stay asynchronous, and freeing memory that an unfinished one
//! names aborts the process.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::dispatch::{EVENTS, REACHABLE, array, driver, is_ok, put, status};
use crate::faults::{self, COARSE, STUB, lock};

const EXECUTION_STATUS: usize = 0x11D3;
const PAGE: usize = 4096;
const FINE_GRAIN: usize = 1 << 10;

struct Allocation {
    /// The driver's own allocation. It is larger than was asked for, so that no other data shares
    /// the protected pages.
    real: usize,
    size: usize,
    /// How many unfinished commands use the allocation, plus one while it is mapped.
    users: usize,
}

/// A command that was not over when it was last looked at.
struct Command {
    event: usize,
    pointers: Vec<usize>,
}

#[derive(Default)]
struct Pointers {
    arguments: BTreeMap<u32, usize>,
    declared: Vec<usize>,
}

static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());
static UNFINISHED: Mutex<Vec<Command>> = Mutex::new(Vec::new());
static KERNELS: Mutex<BTreeMap<usize, Pointers>> = Mutex::new(BTreeMap::new());

fn protect(start: usize, size: usize, accessible: bool) {
    let access = if accessible { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: the pages lie inside one allocation that nothing else uses.
    unsafe { libc::mprotect(start as *mut libc::c_void, size, access) };
}

/// Adds or removes a user of the allocation that holds `pointer`, and says whether there is one.
fn change_users(pointer: usize, by: isize) -> bool {
    let mut allocations = lock(&ALLOCATIONS);
    let found =
        allocations.range_mut(..=pointer).next_back().filter(|(start, found)| pointer < **start + found.size);
    let Some((&start, allocation)) = found else { return false };
    allocation.users = allocation.users.saturating_add_signed(by);
    protect(start, allocation.size, allocation.users > 0);
    true
}

/// Queues a command, and makes the memory that it uses accessible until it finishes. The last
/// argument is where the command's event goes.
fn run<const N: usize>(
    mut arguments: [usize; N],
    pointers: &[usize],
    enqueue: fn([usize; N]) -> usize,
) -> usize {
    if !COARSE.load(Relaxed) {
        return enqueue(arguments);
    }
    pointers.iter().for_each(|&pointer| _ = change_users(pointer, 1));
    let mut event: usize = 0;
    let callers_event = std::mem::replace(&mut arguments[N - 1], (&raw mut event) as usize);
    let result = enqueue(arguments);
    if !is_ok(result) {
        pointers.iter().for_each(|&pointer| _ = change_users(pointer, -1));
        return result;
    }
    if callers_event != 0 {
        driver::clRetainEvent([event]);
        put(callers_event, event);
    }
    lock(&UNFINISHED).push(Command { event, pointers: pointers.to_vec() });
    // A blocking copy is over already.
    notice_finished_commands();
    result
}

/// Protects again the memory of the commands that have finished.
fn notice_finished_commands() {
    lock(&UNFINISHED).retain(|command| {
        let mut state: i32 = 1;
        driver::clGetEventInfo([command.event, EXECUTION_STATUS, 4, (&raw mut state) as usize, 0]);
        if state <= 0 {
            command.pointers.iter().for_each(|&pointer| _ = change_users(pointer, -1));
            driver::clReleaseEvent([command.event]);
        }
        state > 0
    });
}

pub fn finish(arguments: [usize; 1]) -> usize {
    let result = driver::clFinish(arguments);
    notice_finished_commands();
    result
}

pub fn wait(arguments: [usize; 2]) -> usize {
    let result = driver::clWaitForEvents(arguments);
    notice_finished_commands();
    result
}

pub fn allocate(arguments @ [context, flags, size, alignment]: [usize; 4]) -> usize {
    if !COARSE.load(Relaxed) {
        return driver::clSVMAlloc(arguments);
    }
    let is_allowed = flags & FINE_GRAIN == 0 && size < usize::MAX / 2 && alignment as u32 <= 128;
    let real = if is_allowed { driver::clSVMAlloc([context, flags, size + 2 * PAGE, 0]) } else { 0 };
    let start = real.next_multiple_of(PAGE);
    if real != 0 {
        protect(start, size, false);
        lock(&ALLOCATIONS).insert(start, Allocation { real, size, users: 0 });
    }
    start
}

pub fn free([context, pointer]: [usize; 2]) -> usize {
    notice_finished_commands();
    let allocation = lock(&ALLOCATIONS).remove(&pointer);
    if let Some(found) = &allocation {
        let names_it = |command: &Command| {
            command.pointers.iter().any(|named| (pointer..pointer + found.size).contains(named))
        };
        if lock(&UNFINISHED).iter().any(names_it) {
            eprintln!("fault layer: {pointer:#x} is freed while an unfinished command names it");
            std::process::abort();
        }
    }
    allocation.iter().for_each(|allocation| protect(pointer, allocation.size, true));
    driver::clSVMFree([context, allocation.map_or(pointer, |allocation| allocation.real)])
}

pub fn set_value(arguments: [usize; 4]) -> usize {
    if STUB.load(Relaxed) { 0 } else { driver::clSetKernelArg(arguments) }
}

pub fn set_pointer(arguments @ [kernel, index, pointer]: [usize; 3]) -> usize {
    if COARSE.load(Relaxed) {
        if pointer != 0 && !change_users(pointer, 0) {
            return status(-50);
        }
        lock(&KERNELS).entry(kernel).or_default().arguments.insert(index as u32, pointer);
    }
    if STUB.load(Relaxed) { 0 } else { driver::clSetKernelArgSVMPointer(arguments) }
}

pub fn set_reachable(arguments @ [kernel, name, size, list]: [usize; 4]) -> usize {
    const SVM_POINTERS: u32 = 0x11B6;
    const USM_POINTERS: u32 = 0x4203;
    if ![SVM_POINTERS, USM_POINTERS].contains(&(name as u32)) {
        return driver::clSetKernelExecInfo(arguments);
    }
    let pointers = array::<usize>(list, size / size_of::<usize>());
    REACHABLE.store(pointers.len() as i64, Relaxed);
    if COARSE.load(Relaxed) {
        if !pointers.iter().all(|&pointer| change_users(pointer, 0)) {
            return status(-30);
        }
        lock(&KERNELS).entry(kernel).or_default().declared = pointers.to_vec();
    }
    driver::clSetKernelExecInfo(arguments)
}

pub fn release_kernel(arguments @ [kernel]: [usize; 1]) -> usize {
    lock(&KERNELS).remove(&kernel);
    driver::clReleaseKernel(arguments)
}

pub fn launch(arguments @ [_, kernel, .., event]: [usize; 9]) -> usize {
    if event != 0 {
        EVENTS.fetch_add(1, Relaxed);
    } else if STUB.load(Relaxed) {
        return 0;
    }
    if COARSE.load(Relaxed) {
        while faults::is_on("stall") {
            std::thread::sleep(Duration::from_millis(5));
        }
        let declared = lock(&KERNELS).get(&kernel).map(|found| found.declared.clone()).unwrap_or_default();
        if !declared.iter().all(|&pointer| change_users(pointer, 0)) {
            return status(-38);
        }
    }
    let named =
        |pointers: &Pointers| pointers.arguments.values().chain(&pointers.declared).copied().collect();
    let pointers: Vec<usize> =
        COARSE.load(Relaxed).then(|| lock(&KERNELS).get(&kernel).map(named)).flatten().unwrap_or_default();
    run(arguments, &pointers, driver::clEnqueueNDRangeKernel)
}

pub fn copy(arguments @ [_, _, to, from, ..]: [usize; 8]) -> usize {
    run(arguments, &[to, from], driver::clEnqueueSVMMemcpy)
}

pub fn fill(arguments @ [_, to, ..]: [usize; 8]) -> usize {
    run(arguments, &[to], driver::clEnqueueSVMMemFill)
}

pub fn map(arguments: [usize; 8]) -> usize {
    change_users(arguments[3], 1);
    driver::clEnqueueSVMMap(arguments)
}

pub fn unmap(arguments @ [_, pointer, ..]: [usize; 5]) -> usize {
    let result = driver::clEnqueueSVMUnmap(arguments);
    change_users(pointer, -isize::from(is_ok(result)));
    result
}
