//! `verify --target`: checks modules against the profile of a device that is not present.

use std::path::{Path, PathBuf};

use spvload::unstable::program::{Lack, Profile};
use spvload::unstable::text::{display_name, escape};
use spvload::unstable::{pipeline, prepared};
use spvload::{ErrorKind, Loader, Module};

use super::report::{Build, CacheUse, Verdict};
use crate::inputs::Remark;
use crate::{Fatal, Status};

const MOST_KERNELS: usize = 4;

pub struct Target {
    /// The profile's name or path, as the user gave it.
    given: String,
    pub profile: Profile,
}

pub fn read_all(targets: &[PathBuf]) -> Result<Vec<Target>, Fatal> {
    targets.iter().map(|target| Target::read(target)).collect()
}

impl Target {
    fn read(target: &Path) -> Result<Self, Fatal> {
        let given = target.to_string_lossy().into_owned();
        let bad = |why: String| Fatal(Status::BadInput, format!("--target {given}: {why}"));
        let text = match Profile::built_in_text(&given) {
            Some(text) => text.to_owned(),
            None => String::from_utf8_lossy(&std::fs::read(target).map_err(|cause| {
                let names: Vec<&str> = Profile::built_in_names().collect();
                bad(format!(
                    "{cause}; give a file from spvload devices --export, or one of {}",
                    names.join(", ")
                ))
            })?)
            .into_owned(),
        };
        Ok(Self { profile: Profile::parse(&text).map_err(bad)?, given })
    }

    /// Notes on what this profile cannot check, and on whether it was measured.
    pub fn notes(&self) -> Vec<Remark> {
        let Profile { is_measured, unknown, .. } = &self.profile;
        let unmeasured =
            (!is_measured).then(|| "this profile is from published figures, and was not measured".to_owned());
        let unchecked =
            (!unknown.is_empty()).then(|| format!("not known, and so not checked: {}", unknown.join(", ")));
        unmeasured.into_iter().chain(unchecked).map(|message| Remark::new(&self.given, message)).collect()
    }

    pub fn predict(&self, index: usize, loader: &Loader, module: &Module, verbose: bool) -> Build {
        let mut build = Build::new(index, &self.profile.device.name, CacheUse::Off);
        (build.status, build.predicted) = (Verdict::Unchecked, true);
        let outcome = prepared(module)
            .and_then(|prepared| self.profile.predict(prepared.clone(), &pipeline(loader).settings));
        match outcome {
            Ok(lacks) => build.lacks = lacks,
            Err(error) => {
                (build.status, build.error) = (Verdict::Failed, Some(error.kind().to_string()));
                build.explanation = error.explanation(verbose);
            }
        }
        for lack in build.lacks.iter().filter(|lack| lack.fatal) {
            (build.status, build.error) = (Verdict::Failed, Some(ErrorKind::NotSupported.to_string()));
            build.explanation.push(format!("the device lacks {}", describe(lack, verbose)));
            build.missing.extend_from_slice(&lack.kernels);
        }
        build.missing.sort();
        build.missing.dedup();
        if !build.missing.is_empty() {
            build.explanation.push(
                "help: compile these kernels without that, or leave them out for this device".to_owned(),
            );
        }
        build
    }
}

pub fn describe(lack: &Lack, verbose: bool) -> String {
    let shown = if verbose { lack.kernels.len() } else { MOST_KERNELS };
    let mut names: Vec<String> =
        lack.kernels.iter().take(shown).map(|name| display_name(name, verbose)).collect();
    if lack.kernels.len() > shown {
        names.push(format!("and {} more", lack.kernels.len() - shown));
    }
    format!("{}, for {}", escape(&lack.what), names.join(", "))
}
