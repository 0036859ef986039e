//! What a run builds with: the machine's devices, or compilers that need no device.

use std::sync::{Arc, OnceLock};

use spvload::unstable::program::worker::Flags;
use spvload::unstable::program::{Ocloc, Profile, Requirements};

use crate::args::VerifyArgs;
use crate::compilers::MESA_GPUS;
use crate::devices::{choices, none_takes_spirv};
use crate::worker::{Client, DeviceReport};
use crate::{Fatal, Status, inputs};

/// A column of the report.
pub struct Builder {
    pub index: usize,
    pub name: String,
    /// For `--compile-for`: the compiler and its version.
    pub compiler: Option<String>,
    pub means: Means,
    /// A driver is asked for it only if a module has requirements.
    profile: OnceLock<Option<Profile>>,
}

pub enum Means {
    Driver(Arc<Client>, Box<DeviceReport>),
    /// With the device's name.
    Ocloc(Ocloc, String),
}

impl Builder {
    pub fn profile(&self) -> Option<&Profile> {
        let ask = || match &self.means {
            Means::Driver(client, device) => Profile::parse(&client.profile(device.index).ok()?).ok(),
            Means::Ocloc(..) => None,
        };
        self.profile.get_or_init(ask).as_ref()
    }

    /// What keeps a module's runtime from loading it here.
    pub fn lacks(&self, requirements: &Requirements) -> Vec<String> {
        let profile = if requirements.is_empty() { None } else { self.profile() };
        profile.map_or_else(Vec::new, |profile| requirements.unmet_by(&profile.device))
    }

    /// A device that takes no SPIR-V is still given it if the user has named it.
    pub fn wants_spirv(&self) -> bool {
        !matches!(&self.means, Means::Driver(_, device) if !device.takes_spirv && device.matches.is_empty())
    }

    pub fn may_gain_from_parts(&self) -> bool {
        matches!(&self.means, Means::Driver(_, device) if !device.quirks.iter().any(|name| name == "late-compiler"))
    }
}

/// The builders, and why some or all that were asked for are missing.
pub fn choose(args: &VerifyArgs, flags: Flags) -> Result<(Vec<Builder>, Option<String>), Fatal> {
    if !args.uses_driver() {
        return Ok((Vec::new(), None));
    }
    if args.compile_for.is_empty() {
        return devices(args, Arc::new(Client::new(flags, args.timeout)));
    }
    let (mut builders, mut missing): (Vec<Builder>, Vec<String>) = Default::default();
    for (index, target) in args.compile_for.iter().enumerate() {
        let target = target.trim().to_ascii_lowercase();
        match compiler(&target, args, &flags)? {
            Ok((compiler, means, profile)) => {
                builders.push(Builder { index, name: target, compiler: Some(compiler), means, profile })
            }
            Err(why) => missing.push(format!("--compile-for {target}: {why}")),
        }
    }
    Ok((builders, (!missing.is_empty()).then(|| missing.join("; "))))
}

type Compiler = (String, Means, OnceLock<Option<Profile>>);

/// The inner error says how to get a compiler that is missing.
fn compiler(target: &str, args: &VerifyArgs, flags: &Flags) -> Result<Result<Compiler, String>, Fatal> {
    let bad = |why: String| Fatal(Status::BadInput, format!("--compile-for {target}: {why}"));
    if let Some(gpu) = MESA_GPUS.iter().find(|gpu| gpu.target == target) {
        return Ok(gpu.open(flags.clone(), args.timeout).map(|(client, device)| {
            (
                format!("Mesa {}", device.driver),
                Means::Driver(Arc::new(client), Box::new(device)),
                OnceLock::new(),
            )
        }));
    }
    // ocloc also takes lists and ranges of devices, for which it writes an archive.
    let is_one_device = |name: &&str| {
        !name.is_empty()
            && !name.starts_with('-')
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter))
    };
    let Some(device) = target.strip_prefix("intel:").filter(is_one_device) else {
        let names = MESA_GPUS.map(|gpu| gpu.target).join(", ");
        return Err(bad(format!(
            "there is no such target; give intel: and one of ocloc's devices, such as intel:dg2, or one of {names}"
        )));
    };
    let ocloc = match Ocloc::find() {
        Ok(ocloc) => ocloc,
        Err(why) => return Ok(Err(why)),
    };
    let profile = ocloc.profile(device).map_err(bad)?;
    Ok(Ok((format!("ocloc {}", ocloc.version), Means::Ocloc(ocloc, device.to_owned()), Some(profile).into())))
}

fn devices(args: &VerifyArgs, client: Arc<Client>) -> Result<(Vec<Builder>, Option<String>), Fatal> {
    let from_environment =
        std::env::var_os("SPVLOAD_DEVICE").map(|value| value.to_string_lossy().trim().to_owned());
    let (origin, selectors) =
        match from_environment.filter(|selector| !selector.is_empty() && args.device.is_empty()) {
            Some(selector) => ("SPVLOAD_DEVICE", vec![selector]),
            None => ("--device", args.device.clone()),
        };
    let mut devices = match client.devices(&selectors) {
        Ok(devices) => devices,
        Err(why) => return Ok((Vec::new(), Some(why))),
    };
    if let Some(unmatched) =
        selectors.iter().find(|selector| !devices.iter().any(|device| device.matches.contains(selector)))
    {
        return Err(Fatal(
            Status::BadInput,
            format!("{origin} {unmatched:?} matches no device; choose from {}", choices(&devices)),
        ));
    }
    let has_sources = args.inputs.paths.iter().any(|path| inputs::may_be_source(path));
    devices.retain(|device| {
        if selectors.is_empty() { device.takes_spirv || has_sources } else { !device.matches.is_empty() }
    });
    let unable = devices.is_empty().then(|| none_takes_spirv(&client));
    let builder = |device: DeviceReport| Builder {
        index: device.index,
        name: device.name.clone(),
        compiler: None,
        means: Means::Driver(client.clone(), Box::new(device)),
        profile: OnceLock::new(),
    };
    Ok((devices.into_iter().map(builder).collect(), unable))
}
