//! The steps that need no device: read, scan, link, and learn the conventions.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::source::Source;
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::spirv::conventions::{Conventions, prepare_for_linking};
use crate::spirv::ir::RewriteError;
use crate::spirv::tools;

/// Who launches a module's kernels, and so what may be done to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Caller {
    /// Our own runtime, which is told of renamed kernels, hidden arguments and refused kernels.
    Loader,
    /// An OpenCL program that does not know of us. Its options go to the driver as they are, no
    /// noticeable pass runs, and its cache entries hold the driver's [`Answers`](super::Answers).
    Unchanged,
}

pub struct Prepared {
    pub name: String,
    pub spirv: Arc<Spirv<'static>>,
    pub(crate) conventions: Conventions,
    pub(super) caller: Caller,
    pub(super) is_linked: bool,
    pub(super) link_log: String,
    pub(super) options: String,
}

impl Prepared {
    /// After a failure that may pass, `source` can be used for another attempt.
    pub fn new(source: &mut Source) -> Result<Self> {
        let (mut modules, libraries) = source.take_modules_and_libraries()?;
        let count = modules.len();
        let (Some((_, mut spirv)), 1) = (modules.pop(), count) else {
            let message = format!("it holds {count} modules; load them with load_all, or extract one");
            return Err(Error::new(ErrorKind::InvalidImage, message));
        };
        let mut link_log = String::new();
        if !libraries.is_empty() {
            spirv = link(&spirv, &libraries, &mut link_log)?;
        }
        let (spirv, conventions) = Conventions::read(spirv, source.expose_variables)
            .map_err(|why| Error::new(ErrorKind::InvalidImage, format!("{why}; rebuild the module")))?;
        let (name, options) = (source.name.clone(), source.options.clone());
        Ok(Self {
            name,
            spirv: Arc::new(spirv),
            conventions,
            caller: Caller::Loader,
            is_linked: !libraries.is_empty(),
            link_log,
            options,
        })
    }

    /// For a program that follows its compiler's conventions by itself. The modules are only linked.
    pub(super) fn unchanged(
        name: String,
        module: Arc<Spirv<'static>>,
        libraries: &[Arc<Spirv<'static>>],
        options: String,
    ) -> Result<Self> {
        let mut link_log = String::new();
        let named =
            libraries.iter().enumerate().map(|(at, library)| (format!("object {}", at + 2), &**library));
        let spirv = match libraries {
            [] => module,
            _ => Arc::new(link(&module, &named.collect::<Vec<_>>(), &mut link_log)?),
        };
        Ok(Self {
            name,
            conventions: Conventions::subgroups_only(&spirv),
            spirv,
            caller: Caller::Unchanged,
            is_linked: !libraries.is_empty(),
            link_log,
            options,
        })
    }
}

/// The module with these values, by `SpecId`, as the defaults of its specialisation constants.
pub fn specialise(module: &Spirv<'_>, values: &BTreeMap<u32, Vec<u8>>) -> Result<Spirv<'static>> {
    tools::specialise(module, values).map_err(|why| Error::new(ErrorKind::NotSupported, why))
}

/// For the HIP compiler: the module with its `extern __shared__` arrays as a last argument.
pub fn pass_dynamic_shared_memory(bytes: Vec<u8>) -> Result<Spirv<'static>> {
    let module = Spirv::parse(bytes).map_err(|why| Error::new(ErrorKind::InvalidImage, why))?;
    tools::pass_dynamic_shared_memory(&module).map_err(|why| {
        Error::new(
            ErrorKind::NotSupported,
            format!("extern __shared__ memory cannot be passed on, because {why}"),
        )
    })
}

/// Links the libraries in, in order, and adds a line to `log` for each name that they share.
pub(super) fn link(
    module: &Spirv<'_>,
    libraries: &[(String, impl Borrow<Spirv<'static>>)],
    log: &mut String,
) -> Result<Spirv<'static>> {
    let modules: Vec<&Spirv<'_>> =
        [module].into_iter().chain(libraries.iter().map(|(_, library)| library.borrow())).collect();
    let mut drafts = prepare_for_linking(&modules);
    let mut draft = drafts.remove(0).map_err(|error| link_failed("the module", &error, log))?;
    for ((name, _), library) in libraries.iter().zip(drafts) {
        let lines = library.and_then(|library| tools::link(&mut draft, library));
        for line in lines.map_err(|error| link_failed(name, &error, log))? {
            log.push_str(&format!("link {name}: {line}\n"));
        }
    }
    draft.finish().map_err(|error| link_failed("the result", &error, log))
}

fn link_failed(what: &str, error: &RewriteError, log: &str) -> Error {
    let log = format!("{log}error: link {what}: {error}\n").into_bytes();
    Error::diagnosed(Diagnosis::new(Cause::LinkFailed, format!("{what}: {error}")).with_log(log))
}
