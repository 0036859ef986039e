//! What stands behind a front whose build was served.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use spvload::opencl3::error_codes::CL_OUT_OF_RESOURCES;
use spvload::opencl3::program::{
    CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, CL_PROGRAM_KERNEL_NAMES, CL_PROGRAM_NUM_KERNELS,
    CL_PROGRAM_REFERENCE_COUNT,
};
use spvload::unstable::program::{Answer, Answers, KernelAnswers, Programs, Queries, Reply, Verified};

use super::host;
use crate::driver::call::Call;
use crate::driver::values::Handle;

pub struct Served {
    pub call: Call,
    /// The programs that kernels come from: one, or the parts of a parallel build.
    programs: Vec<Arc<Verified>>,
    /// For each of the call's devices, its own build with all the kernels.
    builds: Vec<Arc<Verified>>,
    /// A parallel build has no such build until one is asked for. This makes it.
    in_parts: Option<Box<Programs>>,
    /// Whether the driver counts a kernel among its program's references.
    pub kernels_count: bool,
    /// The kernels in the original's order. There is none where the program is the original.
    pub names: Option<Vec<CString>>,
    /// Each kernel's program, and its position among that one's answers.
    places: HashMap<CString, (usize, usize)>,
    /// For each of the call's devices. The host asks for sizes and bytes apart, and they must agree.
    binaries: OnceLock<Result<Vec<Vec<u8>>, i32>>,
}

fn handle_of(program: &Verified) -> Handle {
    Handle::of(program.program().raw())
}

/// `kind` picks those of one function from the answers.
fn recorded(program: &Verified, kind: fn(&Answers) -> &Queries, name: u32) -> Option<Reply> {
    kind(program.answers.as_ref()?).get(&name).cloned()
}

impl Served {
    /// There is none if the build was left to the driver.
    pub fn new(call: Call, answer: Answer) -> Option<Self> {
        let (programs, builds, in_parts): (Vec<Arc<Verified>>, _, _) = match answer {
            Answer::LeftToDriver(_) => return None,
            Answer::Combined { program, builds } => (vec![program], builds, None),
            Answer::Module(module) if module.in_use().count() > 1 => {
                (module.in_use().cloned().collect(), Vec::new(), Some(module))
            }
            Answer::Module(module) => {
                (module.in_use().cloned().collect(), module.in_use().cloned().collect(), None)
            }
        };
        let first = programs.first()?;
        let references = || first.program().ask(CL_PROGRAM_REFERENCE_COUNT);
        let (before, kernel) = (references(), first.any_new_kernel());
        let kernels_count = references() != before;
        drop(kernel);
        let mut places: HashMap<CString, (usize, usize)> = HashMap::new();
        for (part, program) in programs.iter().enumerate() {
            let kernels = program.answers.iter().flat_map(|answers| &answers.kernels).enumerate();
            places.extend(kernels.map(|(at, kernel)| (kernel.name.clone(), (part, at))));
        }
        let names: Option<Vec<CString>> = match &in_parts {
            Some(module) => {
                module.spirv().kernels().iter().map(|kernel| CString::new(kernel.name()).ok()).collect()
            }
            _ => first
                .answers
                .as_ref()
                .map(|answers| answers.kernels.iter().map(|kernel| kernel.name.clone()).collect()),
        };
        Some(Self {
            call,
            programs,
            builds,
            in_parts,
            kernels_count,
            names,
            places,
            binaries: OnceLock::new(),
        })
    }

    /// The driver's programs that kernels come from.
    pub fn programs(&self) -> impl Iterator<Item = Handle> {
        self.programs.iter().map(|program| handle_of(program))
    }

    pub fn kernel_names(&self) -> Vec<String> {
        self.programs.iter().flat_map(|program| program.kernel_names()).collect()
    }

    /// The program that has this kernel. For an unknown name it is the first, which refuses it.
    pub fn program_of(&self, kernel: &CStr) -> Handle {
        handle_of(&self.programs[self.places.get(kernel).map_or(0, |&(part, _)| part)])
    }

    /// The build with all the kernels, for the call's device at this position.
    fn whole(&self, device: usize) -> Result<&Arc<Verified>, i32> {
        let Some(module) = &self.in_parts else { return Ok(&self.builds[device]) };
        module.whole().inspect_err(|error| log::error!("{error}")).map_err(|_| CL_OUT_OF_RESOURCES)
    }

    /// The builds for those of its devices that another call is not for, in their order.
    pub fn builds_outside(&self, other: &Call) -> Option<Vec<Arc<Verified>>> {
        let outside =
            self.call.devices.iter().enumerate().filter(|(_, device)| !other.devices.contains(device));
        outside.map(|(position, _)| self.whole(position).ok().cloned()).collect()
    }

    /// An answer of `clGetProgramInfo`.
    pub fn ask(&self, name: u32) -> Reply {
        let first = &self.programs[0];
        match (self.names.as_ref().filter(|_| self.in_parts.is_some()), name) {
            (Some(names), CL_PROGRAM_NUM_KERNELS) => Ok(names.len().to_ne_bytes().to_vec()),
            (Some(names), CL_PROGRAM_KERNEL_NAMES) => {
                let names: Vec<&[u8]> = names.iter().map(|name| name.to_bytes()).collect();
                Ok([names.join(&b';'), vec![0]].concat())
            }
            _ => recorded(first, |all| &all.program, name)
                .unwrap_or_else(|| first.program().ask(name).map_err(|error| error.code)),
        }
    }

    /// An answer of `clGetProgramBuildInfo`, for the call's device at this position.
    pub fn ask_build(&self, device: usize, name: u32) -> Reply {
        let program = match self.in_parts {
            Some(_) if name != CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => &self.programs[0],
            _ => self.whole(device)?,
        };
        recorded(program, |all| &all.build, name)
            .unwrap_or_else(|| program.program().ask_build(name).map_err(|error| error.code))
    }

    pub fn kernel_answers(&self, name: &CStr) -> Option<&KernelAnswers> {
        let &(part, at) = self.places.get(name)?;
        self.programs[part].answers.as_ref()?.kernels.get(at)
    }

    /// A kernel's preferred multiple of work-group sizes, on the call's device at this position.
    pub fn group_multiple(&self, device: usize, kernel: &CStr) -> Option<Reply> {
        let Some(build) = self.builds.get(device).filter(|_| self.builds.len() > 1) else {
            return Some(self.kernel_answers(kernel)?.group_multiple.clone());
        };
        match &build.answers {
            Some(answers) => {
                Some(answers.kernels.iter().find(|own| *own.name == *kernel)?.group_multiple.clone())
            }
            None => {
                Some(Ok(build.program().kernel(kernel).ok()?.group_multiple().ok()?.to_ne_bytes().into()))
            }
        }
    }

    pub fn binaries(&self) -> &Result<Vec<Vec<u8>>, i32> {
        host::note_request_for_binary();
        let fetch = |device: usize| self.whole(device)?.program().binary().map_err(|error| error.code);
        self.binaries.get_or_init(|| (0..self.call.devices.len()).map(fetch).collect())
    }
}
