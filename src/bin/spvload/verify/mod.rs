//! `spvload verify`: scan each module here, and build it on each device in a worker.

mod baseline;
mod builders;
mod builds;
mod causes;
mod human;
mod junit;
mod report;
mod survey;
mod targets;

pub use report::{Build, CacheUse, Verdict};

use crate::args::VerifyArgs;
use crate::inputs::Remark;
use crate::output::{self, Output, SCHEMA};
use crate::{Fatal, Status, inputs};
use builds::{Pool, Work};
use report::Report;
use spvload::unstable::program::worker::Flags;
use spvload::unstable::text::escape;
use survey::Survey;

pub fn run(args: &VerifyArgs, out: &mut Output) -> Result<Status, Fatal> {
    let settings = Flags {
        no_cache: args.no_cache || !args.uses_driver() || !args.compile_for.is_empty(),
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
    let (builders, unable) = builders::choose(args, settings)?;

    let libraries = survey.libraries.clone();
    let pool = Pool {
        args,
        loader: &loader,
        builders: &builders,
        libraries: &libraries,
        jobs: spvload::unstable::pipeline(&loader).settings.jobs(),
        cores: Default::default(),
    };
    let (mut left, builds) = pool.run(|submit| {
        let from_settings =
            Some(&spvload::unstable::pipeline(&loader).settings.options).filter(|it| !it.is_empty());
        let options = args.options.as_ref().or(from_settings).map(String::as_str);
        let mut left = inputs::for_each_finding(&args.inputs.paths, options, &mut |source, found| {
            if let Some((index, work)) = survey.add(source.clone(), found) {
                submit(index, source, work);
            }
        });
        // A recorded build has all that its program linked in, so `--link` must not mend it.
        survey.libraries.clear();
        let mut replays: Vec<(usize, String, Work)> = Vec::new();
        for (source, build) in std::mem::take(&mut left.builds) {
            let added = match build.linked().transpose() {
                Some(found) => survey.add(source.clone(), found.map(Into::into)),
                None if builders.is_empty() => {
                    left.skipped.push(Remark {
                        unchecked: true,
                        ..Remark::new(source, "it is OpenCL C, which only a driver can check")
                    });
                    continue;
                }
                None => Some((survey.add_source(source.clone()), Work::default())),
            };
            replays
                .extend(added.map(|(index, work)| (index, source, Work { recorded: Some(build), ..work })));
        }
        // The longest go first, so that no core is left with one at the end.
        let seconds = |work: &Work| work.recorded.as_ref().map_or(0.0, |build| build.seconds);
        replays.sort_by(|(.., one), (.., other)| seconds(other).total_cmp(&seconds(one)));
        replays.into_iter().for_each(|(index, source, work)| submit(index, source, work));
        left
    });
    left.notes.extend(survey.targets.iter().flat_map(targets::Target::notes));
    for builder in &builders {
        left.notes.extend(builder.compiler.iter().map(|compiler| {
            Remark::new(&builder.name, format!("compiled with {}, and not run", escape(compiler)))
        }));
    }
    let profiles = survey.targets.iter().map(|target| target.profile.device.name.clone()).enumerate();
    let columns: Vec<(usize, String)> =
        profiles.chain(builders.iter().map(|builder| (builder.index, builder.name.clone()))).collect();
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
    match &report.unable {
        Some(why) if builders.is_empty() => {
            output::error(&format!("nothing was built: {why}; --static checks without a driver"))
        }
        Some(why) => output::error(why),
        None => {}
    }
    if let Some(path) = &args.junit
        && let Err(cause) = std::fs::write(path, junit::document(&report))
    {
        output::error(&format!("{}: the JUnit report cannot be written: {cause}", path.display()));
        status = status.and(Status::BadInput);
    }
    Ok(status)
}
