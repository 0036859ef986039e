//! Why bytes are not taken as an OpenCL module.

/// Why the scanner refused its input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScanError {
    /// The input is something else. The text says what, and the way out.
    #[error("{0}")]
    NotOpenCl(&'static str),
    /// The input is SPIR-V, but damaged.
    #[error("malformed SPIR-V at byte {offset}: {cause}; rebuild the module, or copy it again")]
    #[non_exhaustive]
    Malformed {
        /// Where the fault is, in bytes from the module's start.
        offset: usize,
        /// What is wrong there.
        cause: String,
    },
    /// The input is over [`MAX_MODULE_SIZE`](super::MAX_MODULE_SIZE).
    #[error("the module is over the limit of 1 GiB; split it")]
    TooLarge,
}

pub(super) fn malformed(offset: usize, cause: impl Into<String>) -> ScanError {
    ScanError::Malformed { offset, cause: cause.into() }
}

pub(super) const SHADER: ScanError = ScanError::NotOpenCl(
    "this is a Vulkan or OpenGL shader, not OpenCL SPIR-V; compile for the spirv64 target",
);

/// Says what a file that starts with `head` is, given that it is not SPIR-V.
pub(crate) fn foreign_format(head: &[u8]) -> &'static str {
    let head = &head[..head.len().min(4096)];
    let holds = |text: &[u8]| head.windows(text.len()).any(|window| window == text);
    let is_text = !head.contains(&0);
    if head.is_empty() {
        "the file is empty; check the step that writes it"
    } else if head.starts_with(b"BC\xC0\xDE") || head.starts_with(b"\xDE\xC0\x17\x0B") {
        "this is LLVM bitcode, not SPIR-V; translate it with llvm-spirv"
    } else if is_text && (holds(b"; SPIR-V") || holds(b"OpCapability")) {
        "this is SPIR-V assembly text; assemble it with spirv-as"
    } else if head.starts_with(b"version https://git-lfs") {
        "this is a Git LFS pointer, not the file itself; run git lfs pull"
    } else if is_text && (holds(b"kernel void") || holds(b"__global__")) {
        "this is source code, not SPIR-V; compile it with clang first"
    } else if head.starts_with(b"\x1F\x8B") || head.starts_with(b"PK\x03\x04") {
        "this is a gzip or zip file; unpack it first"
    } else {
        "this is not SPIR-V: it does not start with the SPIR-V magic number"
    }
}
