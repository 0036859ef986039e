//! Device variables, by their host addresses.

use spvload_ffi::output;

use super::memory::copy;
use super::{call, invalid};
use crate::core::{Device, Failure, ReadyVariable, Result, Runtime, Status};

const HOST_TO_DEVICE: i32 = 1;
const DEVICE_TO_HOST: i32 = 2;

/// The device address and the size of the variable that is registered under `symbol`.
fn resolve(runtime: &Runtime, device: &Device, symbol: usize) -> Result<(usize, usize)> {
    let (module, name) = runtime.registry.variable_name(symbol)?;
    if let Some(size) = runtime.managed.size_at(symbol) {
        return runtime.bind_managed(&module, device).map(|()| (symbol, size));
    }
    let variable = device.build(ReadyVariable(&module, &name))?;
    Ok((variable.address() as usize, variable.size()))
}

/// Copies between `other` and a variable, into the variable if `direction_wanted` is host to device.
unsafe fn transfer(
    symbol: usize,
    other: usize,
    size: usize,
    offset: usize,
    (direction, direction_wanted): (i32, i32),
    stream: Option<usize>,
) -> Status {
    call(|runtime| {
        let (start, length) =
            runtime.on_stream(stream.unwrap_or(0), |device, _| resolve(runtime, device, symbol))?;
        if offset.checked_add(size).is_none_or(|end| end > length) {
            return invalid(format_args!(
                "{size} bytes at offset {offset} do not fit a variable of {length}"
            ));
        }
        if direction <= DEVICE_TO_HOST && direction != direction_wanted {
            return Err(Failure::new(Status::InvalidMemcpyDirection, "the direction does not fit the call"));
        }
        let (to, from) = if direction_wanted == HOST_TO_DEVICE {
            (start + offset, other)
        } else {
            (other, start + offset)
        };
        // SAFETY: our end has been checked, and the callers pass on HIP's contract for the other.
        unsafe { copy(runtime, to, from, size, direction, stream.unwrap_or(0), stream.is_none()) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyToSymbol(
    symbol: usize,
    from: usize,
    size: usize,
    offset: usize,
    direction: i32,
) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { transfer(symbol, from, size, offset, (direction, HOST_TO_DEVICE), None) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyToSymbolAsync(
    symbol: usize,
    from: usize,
    size: usize,
    offset: usize,
    direction: i32,
    stream: usize,
) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { transfer(symbol, from, size, offset, (direction, HOST_TO_DEVICE), Some(stream)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyFromSymbol(
    to: usize,
    symbol: usize,
    size: usize,
    offset: usize,
    direction: i32,
) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { transfer(symbol, to, size, offset, (direction, DEVICE_TO_HOST), None) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyFromSymbolAsync(
    to: usize,
    symbol: usize,
    size: usize,
    offset: usize,
    direction: i32,
    stream: usize,
) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { transfer(symbol, to, size, offset, (direction, DEVICE_TO_HOST), Some(stream)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetSymbolAddress(address: *mut usize, symbol: usize) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(address, 0, "the address") }?;
        *out = resolve(runtime, runtime.current()?, symbol)?.0;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetSymbolSize(size: *mut usize, symbol: usize) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(size, 0, "the size") }?;
        *out = resolve(runtime, runtime.current()?, symbol)?.1;
        Ok(())
    })
}
