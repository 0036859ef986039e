//! Peer access. Two devices have it when both can use any host memory. It is then always on, and
//! enabling it is recorded only so that the calls return the statuses that HIP specifies.

use std::collections::BTreeSet;
use std::sync::Mutex;

use spvload_ffi::output;

use super::{call, invalid};
use crate::core::{Device, Failure, Status, lock};

static ENABLED: Mutex<BTreeSet<(usize, usize)>> = Mutex::new(BTreeSet::new());

fn can_access(device: &Device, peer: &Device) -> bool {
    device.ordinal != peer.ordinal && device.shares_all_memory && peer.shares_all_memory
}

pub(super) fn forget(device: &Device) {
    lock(&ENABLED).retain(|&(from, _)| from != device.ordinal);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceCanAccessPeer(answer: *mut i32, device: i32, peer: i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(answer, 0, "the answer") }?;
        *out = can_access(runtime.device(device)?, runtime.device(peer)?).into();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceEnablePeerAccess(peer: i32, flags: u32) -> Status {
    call(|runtime| {
        let (device, peer) = (runtime.current()?, runtime.device(peer)?);
        if flags != 0 {
            invalid("the flags must be 0")
        } else if !can_access(device, peer) {
            Err(Failure::new(Status::InvalidDevice, "the device cannot access that peer"))
        } else if lock(&ENABLED).insert((device.ordinal, peer.ordinal)) {
            Ok(())
        } else {
            Err(Failure::new(Status::PeerAccessAlreadyEnabled, "it is on already"))
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceDisablePeerAccess(peer: i32) -> Status {
    call(|runtime| {
        let pair = (runtime.current()?.ordinal, runtime.device(peer)?.ordinal);
        if lock(&ENABLED).remove(&pair) {
            Ok(())
        } else {
            Err(Failure::new(Status::PeerAccessNotEnabled, "it is not on"))
        }
    })
}
