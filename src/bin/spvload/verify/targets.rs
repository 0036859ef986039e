//! `verify --target`: checks modules against the profile of a device that is not present.

use std::path::{Path, PathBuf};

use spvload::unstable::program::{Lack, Profile};
use spvload::unstable::text::{display_name, escape};
use spvload::unstable::{pipeline, prepared};
use spvload::{ErrorKind, Loader, Module};

use super::report::{Build, CacheUse, Verdict};
use crate::args::VerifyArgs;
use crate::inputs::{Remark, read_text};
use crate::{Fatal, Status};

const OPTIONAL_HINT: &str = "; if the program never launches them there, pass --optional-kernels";
const MOST_KERNELS: usize = 4;

pub struct Target {
    /// The profile's name or path, as the user gave it.
    given: String,
    pub profile: Profile,
}

pub fn read_all(targets: &[PathBuf]) -> Result<Vec<Target>, Fatal> {
    let mut all: Vec<Target> = Vec::new();
    for target in targets {
        let given = target.to_string_lossy().into_owned();
        let profiles =
            read(target).map_err(|why| Fatal(Status::BadInput, format!("--target {given}: {why}")))?;
        all.extend(profiles.into_iter().map(|profile| Target { given: given.clone(), profile }));
    }
    Ok(all)
}

fn read(target: &Path) -> Result<Vec<Profile>, String> {
    let text = match Profile::built_in_text(&target.to_string_lossy()) {
        Some(text) => text.to_owned(),
        None => read_text(target).map_err(|cause| {
            let names: Vec<&str> = Profile::built_in_names().collect();
            format!(
                "{cause}; give a file from spvload devices --export or clinfo --json, or one of {}",
                names.join(", ")
            )
        })?,
    };
    if text.trim_start().starts_with('{') {
        Profile::from_clinfo(&text)
    } else {
        Ok(vec![Profile::parse(&text)?])
    }
}

impl Target {
    /// Notes on what this profile cannot check, and on whether it was measured.
    pub fn notes(&self) -> Vec<Remark> {
        let Profile { is_measured, unknown, .. } = &self.profile;
        let unmeasured =
            (!is_measured).then(|| "this profile is from published figures, and was not measured".to_owned());
        let unchecked =
            (!unknown.is_empty()).then(|| format!("not known, and so not checked: {}", unknown.join(", ")));
        unmeasured.into_iter().chain(unchecked).map(|message| Remark::new(&self.given, message)).collect()
    }

    pub fn predict(&self, index: usize, loader: &Loader, module: &Module, args: &VerifyArgs) -> Build {
        let verbose = args.verbose;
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
        for lack in build.lacks.extract_if(.., |lack| lack.is_left_out && args.optional_kernels) {
            build.optional.extend(lack.kernels);
        }
        build.optional.sort();
        build.optional.dedup();
        for lack in build.lacks.iter().filter(|lack| lack.fatal) {
            (build.status, build.error) = (Verdict::Failed, Some(ErrorKind::NotSupported.to_string()));
            build.explanation.push(format!("the device lacks {}", describe(lack, verbose)));
            build.missing.extend_from_slice(&lack.kernels);
        }
        build.missing.sort();
        build.missing.dedup();
        if !build.missing.is_empty() {
            let or_else = if build.lacks.iter().any(|lack| lack.is_left_out) { OPTIONAL_HINT } else { "" };
            build.explanation.push(format!(
                "help: compile these kernels without that, or leave them out for this device{or_else}"
            ));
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
