//! Reads a module from a host's memory, where it may come without a length.

use std::ffi::c_void;

use spvload::{Error, ErrorKind, Result, Source};

const WRAPPER_MAGIC: u32 = 0x4849_5046;
/// ROCm's wrapper for code that is kept in a separate archive.
const KPACK_MAGIC: u32 = 0x4B50_4948;

#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    bundle: *const u8,
}

/// What the caller knows about the memory that a pointer leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    /// It has this many bytes.
    Sized(usize),
    /// It is SPIR-V, a bundle or a wrapper, and its content gives its length.
    Unsized,
    /// It is some kind of fat-binary wrapper.
    Wrapper,
}

/// A source that copies the image when the module is first used.
///
/// # Safety
/// `start` is as `image` says, and stays so until the module is first used or is unloaded.
pub unsafe fn image_source(start: *const c_void, image: Image) -> Source {
    let address = start.expose_provenance();
    // SAFETY: the caller vouches for the memory until this runs.
    Source::retried(move || unsafe { copy(std::ptr::with_exposed_provenance(address), image) })
        .expose_variables()
}

unsafe fn copy(mut start: *const u8, mut image: Image) -> Result<Vec<u8>> {
    if start.is_null() {
        return Err(crate::null("the image"));
    }
    if !matches!(image, Image::Sized(size) if size < size_of::<Wrapper>()) {
        // SAFETY: every kind of image has at least 8 bytes.
        let [magic, version] = unsafe { start.cast::<[u32; 2]>().read_unaligned() };
        if (magic, version) == (WRAPPER_MAGIC, 1) {
            // SAFETY: the magic number says that it is a wrapper.
            (start, image) = (unsafe { start.cast::<Wrapper>().read_unaligned() }.bundle, Image::Unsized);
        } else if image == Image::Wrapper || [WRAPPER_MAGIC, KPACK_MAGIC].contains(&magic) {
            let message = format!(
                "its fat-binary wrapper (magic {magic:#x}, version {version}) is of an unknown kind, such as kpack; embed the code with --offload=spirv64"
            );
            return Err(Error::new(ErrorKind::NotSupported, message));
        }
    }
    if start.is_null() {
        return Err(Error::new(ErrorKind::InvalidImage, "its fat-binary wrapper points to nothing"));
    }
    // SAFETY: `image_length` asks only for bytes that an earlier header says are part of the image.
    let read = |offset: u64, buffer: &mut [u8]| unsafe {
        start.add(offset as usize).copy_to(buffer.as_mut_ptr(), buffer.len())
    };
    let length = match image {
        Image::Sized(size) => size,
        _ => spvload::unstable::program::image_length(&read)? as usize,
    };
    let mut bytes: Vec<u8> = Vec::new();
    bytes.try_reserve_exact(length).map_err(|cause| Error::new(ErrorKind::OutOfMemory, cause))?;
    // SAFETY: the image has this length.
    bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(start, length) });
    Ok(bytes)
}
