//! What a module says about each of its kernels.

/// A kernel entry point.
#[derive(Clone, Debug)]
pub struct KernelInfo {
    pub(super) name: String,
    /// Where the exact name is: it may not be UTF-8.
    pub(super) name_offset: usize,
    pub(super) node: usize,
    pub(super) arguments: Vec<Argument>,
    pub(super) work_group_size: Option<[u32; 3]>,
    pub(super) subgroup_size: Option<u32>,
}

impl KernelInfo {
    /// The name as the module spells it, not demangled.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameters of the entry point.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// The work-group size that the kernel requires, if any.
    pub fn work_group_size(&self) -> Option<[u32; 3]> {
        self.work_group_size
    }

    /// The subgroup size that the kernel requires, if any.
    pub fn subgroup_size(&self) -> Option<u32> {
        self.subgroup_size
    }
}

/// The layout of one kernel argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    pub(crate) kind: ArgumentKind,
    pub(crate) size: usize,
    pub(crate) alignment: usize,
    /// The layout of what a pointer is declared to point to.
    pub(crate) pointee: Option<super::types::Layout>,
    /// A struct by value whose type the module does not give, as with untyped pointers.
    pub(crate) is_unsized_value: bool,
    /// An integer or a floating-point number, which unlike a struct or a vector has no padding.
    pub(crate) is_number: bool,
}

impl Argument {
    pub(crate) fn new(kind: ArgumentKind, size: usize, alignment: usize) -> Self {
        Self { kind, size, alignment, pointee: None, is_unsized_value: false, is_number: false }
    }

    /// What the argument is.
    pub fn kind(&self) -> ArgumentKind {
        self.kind
    }

    /// The size in bytes, with tail padding. It is 0 where the type has no known layout.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The alignment in bytes, at least 1.
    pub fn alignment(&self) -> usize {
        self.alignment
    }
}

/// What a kernel argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// A scalar, vector or struct passed by value.
    Value,
    /// A pointer to global or constant memory.
    Pointer,
    /// A pointer to work-group memory, whose size is given at launch.
    Local,
    /// An image.
    Image,
    /// A sampler.
    Sampler,
    /// A pipe, a queue, or a type without a known layout.
    Opaque,
}

impl std::fmt::Display for ArgumentKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Value => "value",
            Self::Pointer => "pointer",
            Self::Local => "local",
            Self::Image => "image",
            Self::Sampler => "sampler",
            Self::Opaque => "opaque",
        })
    }
}
