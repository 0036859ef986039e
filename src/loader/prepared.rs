//! The steps that need no device: read, scan, link, and learn the conventions.

use std::sync::Arc;

use super::Source;
use super::conventions::Conventions;
use super::diagnosis::{Cause, Diagnosis};
use crate::spirv::Spirv;
use crate::spirv::rewrite::{self, Draft, RewriteError};
use crate::{Error, ErrorKind, Result};

pub(super) struct Prepared {
    pub spirv: Arc<Spirv<'static>>,
    pub conventions: Conventions,
    pub link_log: String,
    pub options: String,
}

impl Prepared {
    pub fn new(mut source: Source) -> Result<Self> {
        let (libraries, options) =
            (std::mem::take(&mut source.libraries), std::mem::take(&mut source.options));
        let expose_variables = source.expose_variables;
        let mut modules = source.modules()?;
        let (Some((_, mut spirv)), 0) = (modules.pop(), modules.len()) else {
            let message =
                format!("it holds {} modules; load them with load_all, or extract one", modules.len() + 1);
            return Err(Error::new(ErrorKind::InvalidImage, message));
        };
        let mut link_log = String::new();
        if !libraries.is_empty() {
            let libraries = libraries.into_iter().map(Source::modules).collect::<Result<Vec<_>>>()?;
            let libraries = libraries.iter().flatten().map(|(name, library)| (name.as_str(), library));
            spirv = link(&spirv, libraries, &mut link_log)?
                .finish()
                .map_err(|error| link_failed("the result", &error, &link_log))?;
        }
        let (spirv, conventions) = Conventions::read(spirv, expose_variables)?;
        Ok(Self { spirv: Arc::new(spirv), conventions, link_log, options })
    }
}

pub(super) fn link<'a>(
    module: &Spirv<'_>,
    libraries: impl Iterator<Item = (&'a str, &'a Spirv<'static>)>,
    log: &mut String,
) -> Result<Draft> {
    let mut draft = Draft::new(module).map_err(|error| link_failed("the module", &error, log))?;
    for (name, library) in libraries {
        let lines = Draft::new(library).and_then(|library| rewrite::link(&mut draft, library));
        for line in lines.map_err(|error| link_failed(name, &error, log))? {
            log.push_str(&format!("link {name}: {line}\n"));
        }
    }
    Ok(draft)
}

pub(super) fn link_failed(what: &str, error: &RewriteError, log: &str) -> Error {
    let mut diagnosis = Diagnosis::new(Cause::LinkFailed, format!("{what}: {error}"));
    diagnosis.log = format!("{log}error: link {what}: {error}\n").into_bytes();
    Error::diagnosed(diagnosis)
}
