//! A launch's arguments, in the three forms that they come in.

use std::ffi::c_void;
use std::marker::PhantomData;

use opencl3::memory::{ClMem, Sampler};
use opencl3::types::{cl_mem, cl_sampler};

use crate::cl::{Borrowed, PointerKind};
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::{Argument, ArgumentKind};
use crate::text::count;

/// One argument of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a>(pub(super) Given<'a>);

/// What a launch gives for one argument. The tag is a whole word, which makes copies faster: a
/// processor stalls when it loads a word of which it has just stored a single byte.
#[derive(Clone, Copy, Debug)]
#[repr(usize)]
pub(crate) enum Given<'a> {
    Value(Bytes<'a>),
    Memory(Borrowed<'a>),
    Sampler(Borrowed<'a>),
    Pointer(PointerKind, u64),
    Local(usize),
}

impl Given<'_> {
    /// The bits of a value that is declared as a number, with zeros above them.
    #[inline(always)]
    pub fn as_number(self) -> Option<u64> {
        let Self::Value(Bytes { start, size, .. }) = self else { return None };
        // SAFETY: the bytes are borrowed for this launch, and a number has no padding.
        unsafe {
            match size {
                4 | 8 => Some(read_word(start, size)),
                1 => Some(start.read().into()),
                2 => Some(start.cast::<u16>().read_unaligned().into()),
                _ => None,
            }
        }
    }
}

/// Borrowed bytes that may include a struct's padding, which a slice must not.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bytes<'a> {
    pub start: *const u8,
    pub size: usize,
    lifetime: PhantomData<&'a [u8]>,
}

impl<'a> Arg<'a> {
    /// A scalar, a vector or a `#[repr(C)]` struct, by value. A 3-vector has the size of 4.
    #[inline]
    pub fn value<T: Copy>(value: &'a T) -> Self {
        Self(Given::Value(Bytes {
            start: std::ptr::from_ref(value).cast(),
            size: size_of::<T>(),
            lifetime: PhantomData,
        }))
    }

    /// A value given as its bytes.
    #[inline]
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self(Given::Value(Bytes { start: bytes.as_ptr(), size: bytes.len(), lifetime: PhantomData }))
    }

    /// A buffer, an image or a pipe.
    #[inline]
    pub fn buffer(memory: &'a impl ClMem) -> Self {
        // SAFETY: the borrow keeps the object alive, and the launch's caller vouches for its use.
        unsafe { Self::raw_buffer(memory.get()) }
    }

    /// [`buffer`](Self::buffer) for a handle from C.
    ///
    /// # Safety
    /// `memory` is null, or valid for as long as the result is used.
    #[inline]
    pub unsafe fn raw_buffer(memory: cl_mem) -> Self {
        // SAFETY: the caller vouches for the handle.
        Self(Given::Memory(unsafe { Borrowed::new(memory) }))
    }

    /// A sampler.
    pub fn sampler(sampler: &'a Sampler) -> Self {
        // SAFETY: the borrow keeps the sampler alive.
        unsafe { Self::raw_sampler(sampler.get()) }
    }

    /// [`sampler`](Self::sampler) for a handle from C.
    ///
    /// # Safety
    /// `sampler` is valid for as long as the result is used.
    pub unsafe fn raw_sampler(sampler: cl_sampler) -> Self {
        // SAFETY: the caller vouches for the handle.
        Self(Given::Sampler(unsafe { Borrowed::new(sampler) }))
    }

    /// A pointer to or into an SVM allocation, or null.
    #[inline]
    pub fn svm<T>(pointer: *const T) -> Self {
        Self::pointer(PointerKind::Svm, pointer as usize as u64)
    }

    /// An address of any kind, or 0.
    #[inline]
    pub fn pointer(kind: PointerKind, address: u64) -> Self {
        Self(Given::Pointer(kind, address))
    }

    /// This many bytes of work-group memory.
    #[inline]
    pub fn local(bytes: usize) -> Self {
        Self(Given::Local(bytes))
    }
}

/// A source of arguments, read in order. What it gives fits what is declared.
pub(crate) trait Arguments<'a> {
    fn check_count(&self, _declared: usize) -> Result<()> {
        Ok(())
    }

    /// `position` counts the arguments that the host sees.
    fn next(&mut self, position: usize, declared: &Argument, alignment_is_known: bool) -> Result<Given<'a>>;
}

#[cold]
fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidValue, message)
}

pub(crate) struct Typed<'a>(pub &'a [Arg<'a>]);

impl<'a> Arguments<'a> for Typed<'a> {
    #[inline]
    fn check_count(&self, declared: usize) -> Result<()> {
        if self.0.len() == declared {
            return Ok(());
        }
        Err(invalid(format!(
            "the kernel takes {}, and the launch gives {}",
            count(declared, "argument"),
            self.0.len()
        )))
    }

    #[inline(always)]
    fn next(&mut self, position: usize, declared: &Argument, _: bool) -> Result<Given<'a>> {
        let given = self.0[position].0;
        match (declared.kind, given) {
            (ArgumentKind::Value, Given::Value(bytes)) if bytes.size == declared.size => Ok(given),
            (ArgumentKind::Pointer, Given::Memory(_) | Given::Pointer(..))
            | (ArgumentKind::Image | ArgumentKind::Opaque, Given::Memory(_))
            | (ArgumentKind::Sampler, Given::Sampler(_))
            | (ArgumentKind::Local, Given::Local(_)) => Ok(given),
            _ => Err(mismatch(position, declared, given)),
        }
    }
}

#[cold]
fn mismatch(position: usize, declared: &Argument, given: Given<'_>) -> Error {
    let value = |size: usize| format!("a value of {}", count(size, "byte"));
    let wanted = match declared.kind {
        ArgumentKind::Value => value(declared.size),
        ArgumentKind::Pointer => "a buffer or pointer".to_owned(),
        ArgumentKind::Local => "local memory".to_owned(),
        ArgumentKind::Image => "an image".to_owned(),
        ArgumentKind::Sampler => "a sampler".to_owned(),
        ArgumentKind::Opaque => "a pipe or another opaque object".to_owned(),
    };
    let found = match given {
        Given::Value(bytes) => value(bytes.size),
        Given::Memory(_) => "a buffer".to_owned(),
        Given::Sampler(_) => "a sampler".to_owned(),
        Given::Pointer(..) => "a pointer".to_owned(),
        Given::Local(_) => "local memory".to_owned(),
    };
    invalid(format!("argument {position} must be {wanted}, and the launch gives {found}"))
}

pub(crate) type TextureResolver = dyn Fn(u64) -> Option<(cl_mem, cl_sampler)> + Send + Sync;

/// What HIP's two forms have in common.
pub(crate) struct HipStyle<'a> {
    kind: PointerKind,
    shared_memory: usize,
    textures: Option<&'a TextureResolver>,
    /// That of the texture whose image was the last argument. It has no slot of its own.
    sampler: Option<Borrowed<'a>>,
}

impl<'a> HipStyle<'a> {
    #[inline]
    pub fn new(kind: PointerKind, shared_memory: usize, textures: Option<&'a TextureResolver>) -> Self {
        Self { kind, shared_memory, textures, sampler: None }
    }

    #[cold]
    fn image_of(&mut self, texture: u64) -> Result<Given<'a>> {
        let message = "the kernel uses textures, and the loader was given no way to resolve them";
        let resolve = self.textures.ok_or_else(|| Error::new(ErrorKind::NotSupported, message))?;
        let found = resolve(texture).filter(|(image, sampler)| !image.is_null() && !sampler.is_null());
        let (image, sampler) =
            found.ok_or_else(|| invalid(format!("{texture:#x} is not a texture object")))?;
        // SAFETY: the resolver's handles are valid during the launch, for which its caller vouches.
        let (image, sampler) = unsafe { (Borrowed::new(image), Borrowed::new(sampler)) };
        self.sampler = Some(sampler);
        Ok(Given::Memory(image))
    }

    /// # Safety
    /// `locate` gives a pointer to as many bytes as are declared.
    #[inline(always)]
    unsafe fn read(
        &mut self,
        declared: &Argument,
        locate: impl FnOnce() -> Result<*const u8>,
    ) -> Result<Given<'a>> {
        Ok(match declared.kind {
            ArgumentKind::Local => Given::Local(self.shared_memory),
            ArgumentKind::Value => {
                Given::Value(Bytes { start: locate()?, size: declared.size, lifetime: PhantomData })
            }
            ArgumentKind::Pointer => {
                // SAFETY: the caller vouches for this many bytes.
                Given::Pointer(self.kind, unsafe { read_word(locate()?, declared.size) })
            }
            // SAFETY: as above.
            ArgumentKind::Image => self.image_of(unsafe { read_word(locate()?, declared.size) })?,
            _ => match self.sampler.take().filter(|_| declared.kind == ArgumentKind::Sampler) {
                Some(sampler) => Given::Sampler(sampler),
                None => {
                    let message = "the kernel takes a pipe, or a sampler without an image; launch it with typed arguments";
                    return Err(Error::new(ErrorKind::NotSupported, message));
                }
            },
        })
    }
}

/// # Safety
/// `start` has `size` bytes, which is 4 or 8. They need not be aligned.
#[inline(always)]
unsafe fn read_word(start: *const u8, size: usize) -> u64 {
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        if size == 8 {
            start.cast::<u64>().read_unaligned()
        } else {
            start.cast::<u32>().read_unaligned().into()
        }
    }
}

pub(crate) struct Pointers<'a> {
    next: *const *const c_void,
    style: HipStyle<'a>,
}

impl<'a> Pointers<'a> {
    /// # Safety
    /// As for [`Kernel::launch_params`](crate::Kernel::launch_params).
    #[inline]
    pub unsafe fn new(list: *const *const c_void, style: HipStyle<'a>) -> Self {
        Self { next: list, style }
    }
}

impl<'a> Arguments<'a> for Pointers<'a> {
    #[inline(always)]
    fn next(&mut self, position: usize, declared: &Argument, _: bool) -> Result<Given<'a>> {
        // SAFETY: `new`'s caller vouches for one pointer an argument, each to its bytes.
        unsafe {
            self.style.read(declared, || match self.next.as_ref().filter(|value| !value.is_null()) {
                Some(value) => {
                    self.next = self.next.add(1);
                    Ok(value.cast())
                }
                None => Err(invalid(format!("the pointer to argument {position} is null"))),
            })
        }
    }
}

pub(crate) struct Packed<'a> {
    buffer: &'a [u8],
    offset: usize,
    style: HipStyle<'a>,
}

impl<'a> Packed<'a> {
    pub fn new(buffer: &'a [u8], style: HipStyle<'a>) -> Self {
        Self { buffer, offset: 0, style }
    }
}

impl<'a> Arguments<'a> for Packed<'a> {
    #[inline(always)]
    fn next(&mut self, position: usize, declared: &Argument, alignment_is_known: bool) -> Result<Given<'a>> {
        let locate = || {
            let start = self.offset.next_multiple_of(declared.alignment);
            if start != self.offset && !alignment_is_known {
                let message = format!(
                    "the module does not give the alignment of spilled argument {position}; pass the arguments as pointers"
                );
                return Err(Error::new(ErrorKind::NotSupported, message));
            }
            self.offset = start.saturating_add(declared.size);
            self.buffer.get(start..self.offset).map(<[u8]>::as_ptr).ok_or_else(|| {
                invalid(format!(
                    "the argument buffer has {} bytes, and argument {position} ends at byte {}",
                    self.buffer.len(),
                    self.offset
                ))
            })
        };
        // SAFETY: `locate` has checked that the buffer has the bytes.
        unsafe { self.style.read(declared, locate) }
    }
}
