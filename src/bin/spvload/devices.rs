//! `spvload devices`.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use spvload::unstable::program::Profile;
use spvload::unstable::program::worker::Flags;
use spvload::unstable::text::escape;

use crate::args::DevicesArgs;
use crate::output::{self, Output, SCHEMA, STRONG};
use crate::worker::{Client, DeviceReport};
use crate::{Fatal, Status};

pub fn none_takes_spirv(client: &Client) -> String {
    let mut advice: Vec<String> = client.unloadable_drivers().iter().map(ToString::to_string).collect();
    if advice.is_empty() {
        advice.push("install a driver that does, such as Intel's CPU runtime or PoCL 7".to_owned());
    }
    format!("no device takes SPIR-V; {}", advice.join("; "))
}

/// The devices as an error message offers them: `0 (name), 1 (name)`.
pub fn choices(devices: &[DeviceReport]) -> String {
    let each: Vec<String> =
        devices.iter().map(|device| format!("{} ({})", device.index, device.name)).collect();
    each.join(", ")
}

fn export(client: &Client, devices: &[DeviceReport], path: &Path) -> Result<(), Fatal> {
    let bad = |why: String| Fatal(Status::BadInput, format!("--export {}: {why}", path.display()));
    let [device] = devices else {
        return Err(bad(format!(
            "a profile is of one device; choose with --device from {}",
            choices(devices)
        )));
    };
    let old = crate::inputs::read_text(path).unwrap_or_default();
    if !old.is_empty() && Profile::parse(&old).is_err() {
        return Err(bad("this is no profile, and would be replaced; give another name".to_owned()));
    }
    let profile = client.profile(device.index).map_err(|why| Fatal(Status::Unable, why))?;
    std::fs::write(path, profile).map_err(|cause| bad(format!("the profile cannot be written: {cause}")))
}

pub fn run(args: &DevicesArgs, out: &mut Output) -> Result<Status, Fatal> {
    let settings = Flags { no_cache: true, ..Flags::default() };
    crate::worker::builder(&settings).build()?;
    let client = Client::new(settings, Duration::from_secs(60));
    let json = args.json;
    let (mut devices, trouble) = match client.devices(args.device.as_slice()) {
        Ok(devices) if devices.iter().any(|device| device.takes_spirv) => (devices, None),
        Ok(devices) => (devices, Some(none_takes_spirv(&client))),
        Err(why) => (Vec::new(), Some(why)),
    };
    if let Some(selector) = args.device.as_ref().filter(|_| !devices.is_empty()) {
        devices.retain(|device| !device.matches.is_empty());
        if devices.is_empty() {
            let message = format!("--device {selector:?} matches no device; leave it out to list them");
            return Err(Fatal(Status::BadInput, message));
        }
    }
    if let Some(path) = args.export.as_ref().filter(|_| !devices.is_empty()) {
        export(&client, &devices, path)?;
    }
    let unloadable = client.unloadable_drivers();
    let compilers = if args.device.is_none() { crate::compilers::find_all() } else { Vec::new() };
    if json {
        out.json(
            &json!({ "schema": SCHEMA, "devices": devices, "unable": trouble, "unloadable": unloadable, "compilers": compilers }),
        );
    }
    // If no device is usable, the error at the end names these drivers instead.
    if trouble.is_none() {
        unloadable.iter().for_each(|driver| log::warn!("{}", escape(&driver.to_string())));
    }
    for device in devices.iter().filter(|_| !json) {
        out.line(format_args!(
            "{STRONG}{}: {}{STRONG:#} ({})",
            device.index,
            escape(&device.name),
            escape(&device.platform)
        ));
        let spirv = device
            .spirv
            .as_ref()
            .map_or_else(|| "takes no SPIR-V".to_owned(), |newest| format!("SPIR-V up to {newest}"));
        out.line(format_args!("  OpenCL {}, driver {}, {spirv}", device.opencl, escape(&device.driver)));
        for (label, list) in [("features", &device.features), ("quirks", &device.quirks)] {
            if device.takes_spirv && !list.is_empty() {
                out.list(label, list);
            }
        }
    }
    for found in compilers.iter().filter(|_| !json) {
        out.line(format_args!(
            "{STRONG}{}{STRONG:#} (a compiler that needs no GPU)",
            escape(&found.compiler)
        ));
        out.list("verify --compile-for", &found.targets);
    }
    Ok(trouble.map_or(Status::Passed, |why| {
        output::error(&why);
        Status::Unable
    }))
}
