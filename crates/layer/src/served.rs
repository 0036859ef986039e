//! What stands behind a front whose build was served.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use spvload::opencl3::error_codes::CL_OUT_OF_RESOURCES;
use spvload::opencl3::program::{
    CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, CL_PROGRAM_KERNEL_NAMES, CL_PROGRAM_NUM_KERNELS,
    CL_PROGRAM_REFERENCE_COUNT,
};
use spvload::unstable::program::{
    Answer, Answers, KernelAnswers, Programs, Queries, Verified, for_all_devices,
};

use crate::call::Call;
use crate::driver::Handle;

pub enum Backing {
    Whole(Arc<Verified>),
    /// The parts of a parallel build, and their module, which can also be built whole.
    Parts(Vec<Arc<Verified>>, Box<Programs>),
    /// A kernel must work on every device, so it comes from a program made of all their builds.
    Devices {
        combined: Arc<Verified>,
        builds: Vec<Arc<Verified>>,
    },
}

impl Backing {
    /// `builds` has one for each of the call's devices, in their order.
    pub fn of_builds(mut builds: Vec<Arc<Verified>>, options: &CStr) -> Option<Self> {
        if builds.len() == 1 {
            return builds.pop().map(Self::Whole);
        }
        let combined = for_all_devices(&builds, options)
            .inspect_err(|error| log::info!("the devices' builds cannot be combined: {error}"));
        Some(Self::Devices { combined: Arc::new(combined.ok()?), builds })
    }

    /// The programs that kernels come from. There is at least one.
    fn programs(&self) -> &[Arc<Verified>] {
        match self {
            Self::Whole(program) | Self::Devices { combined: program, .. } => std::slice::from_ref(program),
            Self::Parts(parts, _) => parts,
        }
    }
}

pub struct Served {
    pub call: Call,
    backing: Backing,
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
fn recorded(program: &Verified, kind: fn(&Answers) -> &Queries, name: u32) -> Option<Answer> {
    kind(program.answers.as_ref()?).get(&name).cloned()
}

impl Served {
    pub fn new(call: Call, backing: Backing) -> Self {
        let first = &backing.programs()[0];
        let references = || first.program().ask(CL_PROGRAM_REFERENCE_COUNT);
        let (before, kernel) = (references(), first.any_new_kernel());
        let kernels_count = references() != before;
        drop(kernel);
        let mut places: HashMap<CString, (usize, usize)> = HashMap::new();
        for (part, program) in backing.programs().iter().enumerate() {
            let kernels = program.answers.iter().flat_map(|answers| &answers.kernels).enumerate();
            places.extend(kernels.map(|(at, kernel)| (kernel.name.clone(), (part, at))));
        }
        let names: Option<Vec<CString>> = match &backing {
            Backing::Parts(_, module) => {
                module.plan.module.kernels().iter().map(|kernel| CString::new(kernel.name()).ok()).collect()
            }
            _ => first
                .answers
                .as_ref()
                .map(|answers| answers.kernels.iter().map(|kernel| kernel.name.clone()).collect()),
        };
        Self { call, backing, kernels_count, names, places, binaries: OnceLock::new() }
    }

    /// The driver's programs that kernels come from.
    pub fn programs(&self) -> impl Iterator<Item = Handle> {
        self.backing.programs().iter().map(|program| handle_of(program))
    }

    /// Any of them can refuse a name that none has.
    pub fn program_of(&self, kernel: &CStr) -> Handle {
        handle_of(&self.backing.programs()[self.places.get(kernel).map_or(0, |&(part, _)| part)])
    }

    /// The build with all the kernels, for the call's device at this position.
    fn whole(&self, device: usize) -> Result<&Arc<Verified>, i32> {
        match &self.backing {
            Backing::Whole(program) => Ok(program),
            Backing::Parts(_, module) => {
                module.whole().inspect_err(|error| log::error!("{error}")).map_err(|_| CL_OUT_OF_RESOURCES)
            }
            Backing::Devices { builds, .. } => Ok(&builds[device]),
        }
    }

    /// An answer of `clGetProgramInfo`.
    pub fn ask(&self, name: u32) -> Answer {
        let first = &self.backing.programs()[0];
        match (self.names.as_ref().filter(|_| matches!(self.backing, Backing::Parts(..))), name) {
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
    pub fn ask_build(&self, device: usize, name: u32) -> Answer {
        let program = match &self.backing {
            Backing::Parts(parts, _) if name != CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => &parts[0],
            _ => self.whole(device)?,
        };
        recorded(program, |all| &all.build, name)
            .unwrap_or_else(|| program.program().ask_build(name).map_err(|error| error.code))
    }

    pub fn kernel_answers(&self, name: &CStr) -> Option<&KernelAnswers> {
        let &(part, at) = self.places.get(name)?;
        self.backing.programs()[part].answers.as_ref()?.kernels.get(at)
    }

    /// A kernel's preferred multiple of work-group sizes, on the call's device at this position.
    pub fn group_multiple(&self, device: usize, kernel: &CStr) -> Option<Answer> {
        let Backing::Devices { builds, .. } = &self.backing else {
            return Some(self.kernel_answers(kernel)?.group_multiple.clone());
        };
        match &builds[device].answers {
            Some(answers) => {
                Some(answers.kernels.iter().find(|own| *own.name == *kernel)?.group_multiple.clone())
            }
            None => Some(Ok(builds[device]
                .program()
                .kernel(kernel)
                .ok()?
                .group_multiple()
                .ok()?
                .to_ne_bytes()
                .into())),
        }
    }

    pub fn binaries(&self) -> &Result<Vec<Vec<u8>>, i32> {
        let fetch = |device: usize| self.whole(device)?.program().binary().map_err(|error| error.code);
        self.binaries.get_or_init(|| (0..self.call.devices.len()).map(fetch).collect())
    }
}
