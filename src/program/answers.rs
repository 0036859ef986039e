//! What a freshly built program said about itself. One that is made from its binary may have
//! forgotten some of that, and the layer must answer alike.

use std::collections::BTreeMap;
use std::ffi::CString;

use opencl3::error_codes::CL_INVALID_PROGRAM_EXECUTABLE;
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_NAME, CL_KERNEL_ATTRIBUTES};
use opencl3::program::{
    CL_PROGRAM_BINARY_TYPE, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, CL_PROGRAM_BUILD_LOG,
    CL_PROGRAM_BUILD_OPTIONS, CL_PROGRAM_IL, CL_PROGRAM_KERNEL_NAMES, CL_PROGRAM_NUM_KERNELS,
    CL_PROGRAM_SOURCE,
};
use serde::{Deserialize, Serialize};

use crate::cl::{self, ClError, ClResult};

/// The format and its version. It starts a payload, and is part of its key.
pub(super) const FORMAT: &[u8] = b"spvload answers 2\n";

/// A query's bytes, or its error code.
pub type Reply = Result<Vec<u8>, i32>;

/// By the query's number.
pub type Queries = BTreeMap<u32, Reply>;

#[derive(Serialize, Deserialize)]
pub struct Answers {
    /// `clGetProgramInfo`.
    pub program: Queries,
    /// `clGetProgramBuildInfo`.
    pub build: Queries,
    /// In the order of `clCreateKernelsInProgram`.
    pub kernels: Vec<KernelAnswers>,
}

#[derive(Serialize, Deserialize)]
pub struct KernelAnswers {
    pub name: CString,
    pub attributes: Reply,
    /// From a binary, PoCL gives 0 for a kernel that declares local memory.
    pub group_multiple: Reply,
    pub arguments: Vec<Queries>,
    /// For an index that is too high.
    pub no_argument: Queries,
}

/// A lack of memory is the moment's answer, and not the program's.
fn lasting(answer: ClResult<Vec<u8>>) -> ClResult<Reply> {
    match answer {
        Err(error) if error.is_out_of_memory() => Err(error),
        other => Ok(other.map_err(|error| error.code)),
    }
}

fn ask_all(
    names: impl IntoIterator<Item = u32>,
    ask: impl Fn(u32) -> ClResult<Vec<u8>>,
) -> ClResult<Queries> {
    names.into_iter().map(|name| Ok((name, lasting(ask(name))?))).collect()
}

/// Intel makes a program's kernels only by name, unless it is built for every device of its context.
fn kernels_of(program: &cl::Program) -> ClResult<Vec<cl::Kernel>> {
    match program.kernels() {
        Err(error) if error.code == CL_INVALID_PROGRAM_EXECUTABLE => {
            let list = program.ask(CL_PROGRAM_KERNEL_NAMES)?;
            let names = list.split(|&byte| byte == b';' || byte == 0).filter(|name| !name.is_empty());
            names.map(|name| program.kernel(&CString::new(name).unwrap_or_default())).collect()
        }
        kernels => kernels,
    }
}

impl Answers {
    pub fn of(program: &cl::Program) -> ClResult<Self> {
        let mut queries =
            ask_all([CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_KERNEL_NAMES], |name| program.ask(name))?;
        // The text itself is the host's to give. How the driver says "none" is not.
        let mut texts = ask_all([CL_PROGRAM_SOURCE, CL_PROGRAM_IL], |name| program.ask(name))?;
        texts.retain(|_, answer| !answer.as_ref().is_ok_and(|text| text.len() > 1));
        queries.extend(texts);
        let of_the_build = [
            CL_PROGRAM_BUILD_OPTIONS,
            CL_PROGRAM_BUILD_LOG,
            CL_PROGRAM_BINARY_TYPE,
            CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE,
        ];
        let build = ask_all(of_the_build, |name| program.ask_build(name))?;
        let kernels = kernels_of(program)?.iter().map(KernelAnswers::of).collect::<ClResult<_>>()?;
        Ok(Self { program: queries, build, kernels })
    }

    pub(super) fn pack(&self, binary: &[u8]) -> ClResult<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(|_| ClError::unsupported("clGetProgramInfo"))?;
        Ok([FORMAT, &json, b"\n", binary].concat())
    }

    /// The answers and the binary.
    pub fn unpack(payload: &[u8]) -> Option<(Self, &[u8])> {
        let (json, binary) = Self::split(payload)?;
        Some((serde_json::from_slice(json).ok()?, binary))
    }

    /// The answers as JSON, and the binary.
    pub(super) fn split(payload: &[u8]) -> Option<(&[u8], &[u8])> {
        let rest = payload.strip_prefix(FORMAT)?;
        let end = memchr::memchr(b'\n', rest)?;
        Some((&rest[..end], &rest[end + 1..]))
    }
}

impl KernelAnswers {
    fn of(kernel: &cl::Kernel) -> ClResult<Self> {
        let argument = |index: u32| {
            ask_all(CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME, |name| {
                kernel.ask_argument(index, name)
            })
        };
        let count = kernel.argument_count()?;
        Ok(Self {
            name: kernel.symbol()?,
            attributes: lasting(kernel.ask(CL_KERNEL_ATTRIBUTES))?,
            group_multiple: lasting(kernel.group_multiple().map(|size| size.to_ne_bytes().to_vec()))?,
            arguments: (0..count).map(argument).collect::<ClResult<_>>()?,
            no_argument: argument(count)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_pinned() {
        let json = r#"{"program":{"4455":{"Ok":[1,0]}},"build":{},"kernels":[{"name":[107],"attributes":{"Err":-30},"group_multiple":{"Ok":[8]},"arguments":[{"4506":{"Ok":[120,0]}}],"no_argument":{}}]}"#;
        let golden = format!("spvload answers 2\n{json}\nco\nde").into_bytes();
        let (answers, binary) = Answers::unpack(&golden).unwrap();
        assert_eq!((answers.kernels[0].name.as_c_str(), binary), (c"k", &b"co\nde"[..]));
        assert_eq!(answers.pack(binary).unwrap(), golden);
        assert!(Answers::unpack(format!("spvload answers 3\n{json}\n").as_bytes()).is_none());
    }
}
