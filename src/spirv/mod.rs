//! Reads SPIR-V without a driver: kernels, argument layouts, imports and the call graph.
//!
//! ```
//! use spvload::spirv::Spirv;
//!
//! let module = Spirv::parse(std::fs::read("spirv/fixtures/broken.spv")?)?;
//! assert_eq!(module.kernels()[0].name(), "k_ok");
//! assert_eq!(module.unresolved()[0].symbol(), "_Z4dampf");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

pub(crate) mod analysis;
mod builtins;
pub(crate) mod conventions;
mod disassemble;
mod edit;
mod graph;
mod imports;
pub(crate) mod ir;
mod kernel;
mod length;
mod operands;
mod parts;
pub(crate) mod passes;
mod refusal;
mod scan;
pub(crate) mod tools;
mod types;
pub(crate) mod variables;
mod words;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use rspirv::spirv::Capability;
use sha2::{Digest, Sha256};

pub use imports::{Chain, Import};
pub use kernel::{Argument, ArgumentKind, KernelInfo};
pub use refusal::ScanError;

pub(crate) use graph::{Linkage, Node, NodeKind};
pub(crate) use length::measure;
pub(crate) use refusal::foreign_format;
pub(crate) use words::has_magic;

pub(crate) type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
pub(crate) type HashSet<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;

/// The largest module that is read: 1 GiB.
pub const MAX_MODULE_SIZE: u64 = 1 << 30;

/// An OpenCL SPIR-V module that is whole enough to hand to a driver.
pub struct Spirv<'a> {
    /// Little-endian, and without trailing padding.
    bytes: Cow<'a, [u8]>,
    index: scan::Index,
    sha256: OnceLock<[u8; 32]>,
}

impl<'a> Spirv<'a> {
    /// Scans a module in either byte order, at any alignment.
    ///
    /// This checks structure only. Drivers build many modules that `spirv-val` rejects.
    pub fn parse(bytes: impl Into<Cow<'a, [u8]>>) -> Result<Self, ScanError> {
        let mut bytes = words::to_little_endian(bytes.into())?;
        let (index, length) = scan::scan(&bytes)?;
        match &mut bytes {
            Cow::Borrowed(slice) => *slice = &slice[..length],
            Cow::Owned(vector) => vector.truncate(length),
        }
        Ok(Self { bytes, index, sha256: OnceLock::new() })
    }

    /// The module's words in little-endian order, without any padding that followed them.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The SHA-256 of [`bytes`](Self::bytes), computed once.
    pub fn sha256(&self) -> &[u8; 32] {
        self.sha256.get_or_init(|| Sha256::digest(&self.bytes).into())
    }

    /// The SPIR-V version, as major and minor.
    pub fn version(&self) -> (u8, u8) {
        let [_, minor, major, _] = self.index.version.to_le_bytes();
        (major, minor)
    }

    /// The width of a pointer: 32 or 64.
    pub fn address_bits(&self) -> u32 {
        self.index.address_bits
    }

    /// The kernel entry points, in the module's order.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.index.kernels
    }

    /// The position of a kernel in [`kernels`](Self::kernels).
    pub fn kernel_index(&self, name: &str) -> Option<usize> {
        let kernels = self.kernels();
        let sorted = &self.index.kernels_by_name;
        let found = sorted.binary_search_by(|&index| kernels[index].name().cmp(name));
        found.ok().map(|position| sorted[position])
    }

    /// The names of the declared capabilities. An unknown one is given by its number.
    pub fn capabilities(&self) -> Vec<String> {
        self.index.capabilities.iter().map(|&number| capability_name(number)).collect()
    }

    /// The declared SPIR-V extensions.
    pub fn extensions(&self) -> &[String] {
        &self.index.extensions
    }

    /// The module as text, one instruction a line.
    pub fn disassemble(&self) -> String {
        disassemble::disassemble(self)
    }

    pub(crate) fn has_extension(&self, name: &str) -> bool {
        self.extensions().iter().any(|declared| declared == name)
    }

    pub(crate) fn declares(&self, capability: Capability) -> bool {
        self.index.capabilities.contains(&(capability as u32))
    }

    pub(crate) fn has_capability_in(&self, numbers: &std::ops::RangeInclusive<u32>) -> bool {
        self.index.capabilities.iter().any(|number| numbers.contains(number))
    }

    fn instructions(&self) -> impl Iterator<Item = words::Instruction<'_>> {
        words::Instructions::new(&self.bytes).map_while(Result::ok)
    }
}

impl fmt::Debug for Spirv<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spirv")
            .field("bytes", &self.bytes.len())
            .field("kernels", &self.kernels().len())
            .finish_non_exhaustive()
    }
}

fn capability_name(number: u32) -> String {
    Capability::from_u32(number).map_or_else(|| number.to_string(), |known| format!("{known:?}"))
}
