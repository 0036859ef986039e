//! Reaches a host that opens its OpenCL library with `dlopen`. Under `LD_PRELOAD`, this `dlsym`
//! comes before the C library's, and hands out our version of each function that we intercept.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use super::entry::HOOKS;
use crate::driver::tables::{self, Dlsym};

/// It jumps to the function that [`choose`] gives, and does not call it, because `RTLD_NEXT` and
/// `RTLD_DEFAULT` depend on where the real `dlsym` returns to.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("push rdi", "push rsi", "push rax", "call {}", "pop rcx", "pop rsi", "pop rdi", "jmp rax", sym choose);
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]", "bl {}", "mov x16, x0",
        "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32", "br x16",
        sym choose
    );
}

/// Allocators and sanitisers call `dlsym` before they are ready, so this calls nothing that they replace.
unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> Dlsym {
    unsafe extern "C" fn finds_nothing(_: *mut c_void, _: *const c_char) -> *mut c_void {
        null_mut()
    }
    let is_opened = library != libc::RTLD_DEFAULT && library != libc::RTLD_NEXT;
    // SAFETY: the name is a C string, and each letter is read only if the one before is no NUL.
    if is_opened && unsafe { *name as u8 == b'c' && *name.add(1) as u8 == b'l' } {
        return find_in_opened;
    }
    tables::real_dlsym().unwrap_or(finds_nothing)
}

unsafe extern "C" fn find_in_opened(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are the host's.
    let (find, wanted) = unsafe {
        (|| tables::real_dlsym().map_or(null_mut(), |dlsym| dlsym(library, name)), CStr::from_ptr(name))
    };
    // ICD loaders open each driver by this one, and must get the driver's own.
    let hook = HOOKS.iter().find(|hook| {
        hook.name.as_bytes() == wanted.to_bytes() && hook.name != "clGetExtensionFunctionAddress"
    });
    let Some(hook) = hook.filter(|_| !find().is_null()) else { return find() };
    // The layer has one library beneath it: the first OpenCL library that the process loaded.
    let beneath = std::panic::catch_unwind(|| tables::of_library().find(hook.name, hook.offset) as usize);
    // This lookup comes last, so that `dlerror` tells of it and not of ours.
    let real = find();
    if beneath.is_ok_and(|beneath| beneath == real as usize) { hook.for_host as *mut c_void } else { real }
}
