//! What the C and HIP libraries share: reading a host's pointers, logging, and stopping panics.

mod image;
pub mod logging;

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

pub use image::{Image, image_source};
use spvload::opencl3::types::cl_command_queue;
use spvload::{Error, ErrorKind, Launch, Result};

/// Runs the body of an entry point. A panic becomes an error.
#[inline]
pub fn guard<T, E: From<Error>>(body: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::NotInitialized, "spvload met an internal error").into())
    })
}

/// An `InvalidValue` error.
#[cold]
pub fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidValue, message)
}

/// The error for a null argument.
#[cold]
pub fn null(name: &str) -> Error {
    invalid(format_args!("{name} is null"))
}

/// Borrows an output parameter. It is first set to `blank`, which is what the caller finds there if
/// the call fails.
///
/// # Safety
/// `pointer` is null or can be written.
#[inline]
pub unsafe fn output<'a, T>(pointer: *mut T, blank: T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller vouches for the pointer. It may point to uninitialised memory.
    unsafe { pointer.cast::<std::mem::MaybeUninit<T>>().as_mut() }
        .map(|slot| slot.write(blank))
        .ok_or_else(|| null(name))
}

/// Like [`output`], for one that the caller may leave out.
///
/// # Safety
/// As for [`output`].
#[inline]
pub unsafe fn optional_output<'a, T>(pointer: *mut T, blank: T) -> Option<&'a mut T> {
    // SAFETY: as in `output`.
    unsafe { pointer.cast::<std::mem::MaybeUninit<T>>().as_mut() }.map(|slot| slot.write(blank))
}

/// Borrows a string. Bytes that are not UTF-8 are replaced, as they are in a module's names.
///
/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text<'a>(pointer: *const c_char) -> Option<std::borrow::Cow<'a, str>> {
    // SAFETY: the caller vouches for the pointer.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

/// Like [`text`], for the name of a kernel or variable, which the caller may not leave out.
///
/// # Safety
/// As for [`text`].
pub unsafe fn required_name<'a>(pointer: *const c_char) -> Result<std::borrow::Cow<'a, str>> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { text(pointer) }.ok_or_else(|| null("name"))
}

/// Writes as much of `text` as fits, with a NUL.
///
/// # Safety
/// `to` has `capacity` bytes.
pub unsafe fn write_text(text: &str, to: *mut c_char, capacity: usize) {
    if let Some(room) = capacity.checked_sub(1) {
        let length = text.len().min(room);
        // SAFETY: the text and its NUL fit the capacity.
        unsafe {
            to.copy_from(text.as_ptr().cast(), length);
            to.add(length).write(0);
        }
    }
}

/// Borrows a path, whatever its bytes.
///
/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn path<'a>(pointer: *const c_char) -> Option<&'a Path> {
    // SAFETY: the caller vouches for the pointer.
    (!pointer.is_null()).then(|| Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes())))
}

/// Borrows an array, which may be null if it is empty.
///
/// # Safety
/// `pointer` is null or has `count` elements.
#[inline]
pub unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null(name)),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(invalid(format_args!("{name} cannot have {count} elements")))
        }
        // SAFETY: the caller vouches for the array.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

/// A launch of `grid` blocks. As in HIP, the threads along an axis must fit 32 bits.
///
/// # Safety
/// `queue` is valid for as long as the result is used.
#[inline(always)]
pub unsafe fn grid_launch<'a>(
    queue: cl_command_queue,
    grid: [u32; 3],
    block: [u32; 3],
) -> Result<Launch<'a>> {
    let [Some(x), Some(y), Some(z)] = [0, 1, 2].map(|axis| grid[axis].checked_mul(block[axis])) else {
        return Err(too_many_threads(grid, block));
    };
    // SAFETY: the caller vouches for the queue.
    Ok(unsafe { Launch::from_raw(queue, [x as usize, y as usize, z as usize]) }
        .local(block.map(|size| size as usize)))
}

#[cold]
fn too_many_threads(grid: [u32; 3], block: [u32; 3]) -> Error {
    Error::new(
        ErrorKind::InvalidConfiguration,
        format!("the grid {grid:?} of blocks {block:?} has 2³² or more threads along an axis"),
    )
}

/// The path of a program such as `spvload-hipcc`, if it was installed or built beside the library
/// that holds this code.
pub fn installed_program(name: &str) -> Option<std::path::PathBuf> {
    // SAFETY: zero is a valid `Dl_info`, and `dladdr` leaves a C string in it if it succeeds.
    let library = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(installed_program as *const libc::c_void, &mut info) != 0)
            .then(|| path(info.dli_fname))??
    };
    let folder = library.parent()?;
    [folder.join("../bin"), folder.to_owned()].iter().find_map(|place| place.join(name).canonicalize().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let outcome: Result<()> = guard(|| panic!("on purpose"));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NotInitialized);
    }
}
