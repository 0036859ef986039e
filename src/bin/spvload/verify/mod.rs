//! `spvload verify`: scan each module here, and build it on each device in a worker.

mod baseline;
mod builds;
mod human;
mod junit;
mod report;
mod survey;
mod targets;

pub use report::{Build, CacheUse, Verdict};

use crate::args::VerifyArgs;
use crate::devices::{choices, none_takes_spirv};
use crate::inputs::Remark;
use crate::output::{self, Output, SCHEMA};
use crate::worker::{Client, DeviceReport};
use crate::{Fatal, Status, inputs};
use builds::{Pool, Work};
use report::Report;
use spvload::unstable::program::worker::Flags;
use survey::Survey;

pub fn run(args: &VerifyArgs, out: &mut Output) -> Result<Status, Fatal> {
    let settings = Flags {
        no_cache: args.no_cache || !args.uses_driver(),
        per_kernel: args.per_kernel,
        quirks: args.quirks.clone(),
        options: args.options.clone(),
        jobs: args.jobs,
    };
    args.junit.as_deref().map_or(Ok(()), junit::check_destination)?;
    args.write_baseline.as_deref().map_or(Ok(()), baseline::check_destination)?;
    let mut known = args.baseline.as_deref().map(baseline::read).transpose()?;
    // Making a loader here reports a bad setting once, before any worker starts.
    let loader = crate::worker::builder(&settings).build()?;
    let mut survey = Survey::new(args, &loader)?;
    let client = Client::new(settings, args.timeout);
    let (devices, unable) =
        if !args.uses_driver() { (Vec::new(), None) } else { choose_devices(args, &client)? };

    let libraries = survey.libraries.clone();
    let pool = Pool {
        args,
        client: &client,
        devices: &devices,
        libraries: &libraries,
        has_cache: loader.cache().is_some(),
        mode: loader.build_mode(),
        jobs: spvload::unstable::pipeline(&loader).settings.jobs(),
        cores: Default::default(),
    };
    let (mut left, builds) = pool.run(|submit| {
        let mut left =
            inputs::for_each_finding(&args.inputs.paths, args.options.as_deref(), &mut |source, found| {
                if let Some((index, module)) = survey.add(source.clone(), found) {
                    submit(index, source, Work { module: Some(module), recorded: None });
                }
            });
        let mut replays: Vec<(usize, String, Work)> = Vec::new();
        for (source, build) in std::mem::take(&mut left.builds) {
            let added = match build.linked().transpose() {
                Some(found) => survey.add(source.clone(), found).map(|(index, module)| (index, Some(module))),
                None if devices.is_empty() => {
                    left.skipped.push(Remark {
                        unchecked: true,
                        ..Remark::new(source, "it is OpenCL C, which only a driver can check")
                    });
                    continue;
                }
                None => Some((survey.add_source(source.clone()), None)),
            };
            replays
                .extend(added.map(|(index, module)| (index, source, Work { module, recorded: Some(build) })));
        }
        // The longest go first, so that no core is left with one at the end.
        let seconds = |work: &Work| work.recorded.as_ref().map_or(0.0, |build| build.seconds);
        replays.sort_by(|(.., one), (.., other)| seconds(other).total_cmp(&seconds(one)));
        replays.into_iter().for_each(|(index, source, work)| submit(index, source, work));
        left
    });
    left.notes.extend(survey.targets.iter().flat_map(targets::Target::notes));
    let profiles = survey.targets.iter().map(|target| target.profile.device.name.clone()).enumerate();
    let columns: Vec<(usize, String)> =
        profiles.chain(devices.iter().map(|device| (device.index, device.name.clone()))).collect();
    let (modules, missing_expected) = survey.conclude(builds);
    // A run that could check nothing at all must not pass.
    let is_strict = args.strict || modules.is_empty() && left.errors.is_empty();
    let strictness = if is_strict { left.apply_strict() } else { Status::Passed };
    let mut report = Report { schema: SCHEMA, modules, missing_expected, left, unable, gone: Vec::new() };
    if let Some(path) = &args.write_baseline {
        known = Some(baseline::write(path, &report)?);
    }
    known.iter().for_each(|known| baseline::apply(known, &mut report));

    if args.json {
        out.json(&report)
    } else {
        human::write(&report, &columns, args, out)
    }
    let mut status = report.status().and(report.left.print_errors()).and(strictness);
    report.unable.iter().for_each(|why| {
        output::error(&format!("nothing was built: {why}; --static checks without a driver"))
    });
    if let Some(path) = &args.junit
        && let Err(cause) = std::fs::write(path, junit::document(&report))
    {
        output::error(&format!("{}: the JUnit report cannot be written: {cause}", path.display()));
        status = status.and(Status::BadInput);
    }
    Ok(status)
}

/// The devices to build on, or none and the reason.
fn choose_devices(args: &VerifyArgs, client: &Client) -> Result<(Vec<DeviceReport>, Option<String>), Fatal> {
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
    let unable = devices.is_empty().then(|| none_takes_spirv(client));
    Ok((devices, unable))
}
