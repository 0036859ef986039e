//! The launch path, and coarse-grained SVM as a GPU has it.
//!
//! In `coarse` mode an allocation's pages are inaccessible, except while it is mapped or named in
//! a running command. So a stray host access faults, and so does a kernel that follows a pointer
//! which was never declared. Commands run to their end before they return.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::dispatch::{EVENTS, REACHABLE, array, driver, is_ok, status};
use crate::faults::{self, COARSE, STUB, lock};

const PAGE: usize = 4096;
const FINE_GRAIN: usize = 1 << 10;

struct Allocation {
    /// What the driver gave. It has room to spare, so that the pages are not shared.
    real: usize,
    size: usize,
    users: usize,
}

#[derive(Default)]
struct Pointers {
    arguments: BTreeMap<u32, usize>,
    declared: Vec<usize>,
}

static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());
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

fn run(queue: usize, pointers: &[usize], command: impl FnOnce() -> usize) -> usize {
    if !COARSE.load(Relaxed) {
        return command();
    }
    pointers.iter().for_each(|&pointer| _ = change_users(pointer, 1));
    let result = command();
    driver::clFinish([queue]);
    pointers.iter().for_each(|&pointer| _ = change_users(pointer, -1));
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
    let allocation = lock(&ALLOCATIONS).remove(&pointer);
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

pub fn set_reachable(arguments @ [kernel, _, size, list]: [usize; 4]) -> usize {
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

pub fn launch(arguments @ [queue, kernel, .., event]: [usize; 9]) -> usize {
    if event != 0 {
        EVENTS.fetch_add(1, Relaxed);
    } else if STUB.load(Relaxed) {
        return 0;
    }
    if COARSE.load(Relaxed) {
        let pause = faults::value("dawdle").and_then(|milliseconds| milliseconds.parse().ok());
        std::thread::sleep(Duration::from_millis(pause.unwrap_or(0)));
        let declared = lock(&KERNELS).get(&kernel).map(|found| found.declared.clone()).unwrap_or_default();
        if !declared.iter().all(|&pointer| change_users(pointer, 0)) {
            return status(-38);
        }
    }
    let named =
        |pointers: &Pointers| pointers.arguments.values().chain(&pointers.declared).copied().collect();
    let pointers: Vec<usize> =
        COARSE.load(Relaxed).then(|| lock(&KERNELS).get(&kernel).map(named)).flatten().unwrap_or_default();
    run(queue, &pointers, || driver::clEnqueueNDRangeKernel(arguments))
}

pub fn copy(arguments @ [queue, _, to, from, ..]: [usize; 8]) -> usize {
    run(queue, &[to, from], || driver::clEnqueueSVMMemcpy(arguments))
}

pub fn fill(arguments @ [queue, to, ..]: [usize; 8]) -> usize {
    run(queue, &[to], || driver::clEnqueueSVMMemFill(arguments))
}

pub fn map(arguments: [usize; 8]) -> usize {
    change_users(arguments[3], 1);
    driver::clEnqueueSVMMap(arguments)
}

pub fn unmap(arguments @ [queue, pointer, ..]: [usize; 5]) -> usize {
    let result = run(queue, &[], || driver::clEnqueueSVMUnmap(arguments));
    change_users(pointer, -isize::from(is_ok(result)));
    result
}
