//! `spvload devices`.

use std::time::Duration;

use serde_json::json;
use spvload::unstable::text::escape;

use crate::output::{self, Output, SCHEMA, STRONG};
use crate::worker::{Client, Settings};
use crate::{Fatal, Status};

pub fn none_takes_spirv(client: &Client) -> String {
    let mut advice: Vec<String> = client.unloadable_drivers().iter().map(ToString::to_string).collect();
    if advice.is_empty() {
        advice.push("install a driver that does, such as Intel's CPU runtime or PoCL 7".to_owned());
    }
    format!("no device takes SPIR-V; {}", advice.join("; "))
}

pub fn run(json: bool, out: &mut Output) -> Result<Status, Fatal> {
    let settings = Settings { no_cache: true, ..Settings::default() };
    settings.builder().build()?;
    let client = Client::new(settings, Duration::from_secs(60));
    let (devices, trouble) = match client.devices(&[]) {
        Ok(devices) if devices.iter().any(|device| device.takes_spirv) => (devices, None),
        Ok(devices) => (devices, Some(none_takes_spirv(&client))),
        Err(why) => (Vec::new(), Some(why)),
    };
    let unloadable = client.unloadable_drivers();
    if json {
        out.json(
            &json!({ "schema": SCHEMA, "devices": devices, "unable": trouble, "unloadable": unloadable }),
        );
    }
    // Where there is trouble, its text names them.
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
                out.line(format_args!("  {label}: {}", list.join(", ")));
            }
        }
    }
    Ok(trouble.map_or(Status::Passed, |why| {
        output::error(&why);
        Status::Unable
    }))
}
