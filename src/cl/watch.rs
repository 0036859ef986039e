//! Tells a buffer from a later one that reuses its handle, without keeping it alive.
//!
//! A fixed table has a slot for each watched buffer. The driver's destructor callback frees the
//! slot and advances its generation. A buffer that finds no slot is simply set at every launch.

use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::{Borrowed, Context, Raw};

const SLOT_BITS: u32 = 13;
const PROBES: usize = 4;

struct Slot {
    handle: AtomicUsize,
    generation: AtomicU64,
}

static SLOTS: [Slot; 1 << SLOT_BITS] =
    [const { Slot { handle: AtomicUsize::new(0), generation: AtomicU64::new(0) } }; 1 << SLOT_BITS];

impl Slot {
    fn free(&self) {
        self.generation.fetch_add(1, Ordering::AcqRel);
        self.handle.store(0, Ordering::Release);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Watch {
    slot: &'static Slot,
    generation: u64,
}

impl Watch {
    #[inline]
    pub fn new(context: &Context, buffer: Borrowed<'_>) -> Option<Self> {
        let handle = Some(buffer.raw() as usize).filter(|&handle| handle != 0)?;
        let home = ((handle as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS)) as usize;
        let slots = || (0..PROBES).map(|step| &SLOTS[(home + step) % SLOTS.len()]);
        // The generation is read before the handle. If the slot changes hands in between, the watch
        // is then stale at once, which is safe.
        let watch = |slot: &'static Slot| Self { slot, generation: slot.generation.load(Ordering::Acquire) };
        if let Some(found) =
            slots().map(watch).find(|found| found.slot.handle.load(Ordering::Acquire) == handle)
        {
            return Some(found);
        }
        let slot = slots().find(|slot| {
            slot.handle.compare_exchange(0, handle, Ordering::AcqRel, Ordering::Relaxed).is_ok()
        })?;
        pin_this_library();
        let data = std::ptr::from_ref(slot).cast_mut().cast();
        // SAFETY: the buffer is valid, and the callback and its data are static.
        if unsafe { (context.handle.api.clSetMemObjectDestructorCallback)(buffer.raw(), destroyed, data) }
            != 0
        {
            slot.free();
            return None;
        }
        Some(watch(slot))
    }

    #[inline]
    pub fn is_alive(self) -> bool {
        self.slot.generation.load(Ordering::Acquire) == self.generation
    }
}

unsafe extern "C" fn destroyed(_: Raw, slot: *mut c_void) {
    // SAFETY: the data is the static slot given in `Watch::new`.
    unsafe { &*slot.cast::<Slot>() }.free();
}

/// The driver may call back after the host has closed the plug-in that holds this code.
fn pin_this_library() {
    static PINNED: Once = Once::new();
    // SAFETY: `dladdr` fills the struct, and the name is only used if it succeeded.
    PINNED.call_once(|| unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(destroyed as *const c_void, &mut found) != 0 && !found.dli_fname.is_null() {
            libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    });
}
