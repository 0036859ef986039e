//! Structs that start with their own size, so that the host's header may be older or newer than the
//! library.

use std::mem::MaybeUninit;

use spvload::{Error, ErrorKind, Result};
use spvload_ffi::{invalid, null};

/// No struct will grow past this, so a larger size means that the host did not set the field.
const LARGEST: usize = 4096;

unsafe fn stated_size<T>(pointer: *const T, name: &str) -> Result<usize> {
    // SAFETY: the caller vouches for the first field.
    match unsafe { pointer.cast::<usize>().as_ref() } {
        None => Err(null(name)),
        Some(&size) if (size_of::<usize>()..=LARGEST).contains(&size) && size % align_of::<usize>() == 0 => {
            Ok(size)
        }
        Some(_) => Err(invalid(format_args!("struct_size is not set in {name}"))),
    }
}

/// Fields that the caller's struct lacks read as zero.
///
/// # Safety
/// `pointer` is null or has as many bytes as it states, and all zeros are a valid `T`.
#[inline]
pub unsafe fn read<T>(pointer: *const T, name: &str) -> Result<T> {
    // SAFETY: the caller vouches for the bytes and for the zeros.
    unsafe {
        let size = stated_size(pointer, name)?;
        if size == size_of::<T>() {
            return Ok(pointer.read());
        }
        if (size_of::<T>()..size).any(|at| *pointer.cast::<u8>().add(at) != 0) {
            return Err(Error::new(
                ErrorKind::NotSupported,
                format!("{name} sets a field that only a newer spvload knows"),
            ));
        }
        let mut value = MaybeUninit::<T>::zeroed();
        pointer.cast::<u8>().copy_to(value.as_mut_ptr().cast(), size.min(size_of::<T>()));
        Ok(value.assume_init())
    }
}

/// Zeroes all but the size, and then fills as much of what `compute` gives as fits.
///
/// # Safety
/// `pointer` is null or has as many bytes as it states.
pub unsafe fn write<T>(pointer: *mut T, name: &str, compute: impl FnOnce() -> Result<T>) -> Result<()> {
    const SKIPPED: usize = size_of::<usize>();
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        let (size, fields) = (stated_size(pointer, name)?, pointer.cast::<u8>().add(SKIPPED));
        fields.write_bytes(0, size - SKIPPED);
        let value = compute()?;
        (&raw const value).cast::<u8>().add(SKIPPED).copy_to(fields, size.min(size_of::<T>()) - SKIPPED);
    }
    Ok(())
}
