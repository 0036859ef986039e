//! The `spvload` command. `docs/command.md` is its manual.
#![forbid(unsafe_code)]

mod args;
mod cache;
mod compilers;
mod devices;
mod doctor;
mod extract;
mod inputs;
mod inspect;
mod output;
mod quirks;
mod run;
mod verify;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::{AnyCommand, Cli, Command};
use output::Output;

/// The exit statuses. Where several apply, the lowest after `Passed` wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Passed = 0,
    Failed = 1,
    BadInput = 2,
    Unable = 3,
}

impl Status {
    fn and(self, other: Self) -> Self {
        if self == Self::Passed || (other != Self::Passed && (other as u8) < self as u8) {
            other
        } else {
            self
        }
    }
}

/// What stops a command before it has a report.
struct Fatal(Status, String);

impl From<spvload::Error> for Fatal {
    fn from(error: spvload::Error) -> Self {
        let status = match error.kind() {
            spvload::ErrorKind::NoDevice
            | spvload::ErrorKind::NotInitialized
            | spvload::ErrorKind::OutOfMemory => Status::Unable,
            _ => Status::BadInput,
        };
        Self(status, output::summary_of(&error))
    }
}

fn run(command: Command, out: &mut Output) -> Result<Status, Fatal> {
    match output::start_logging() {
        // It reports bad settings among its checks.
        Err(_) if matches!(command, Command::Doctor { .. }) => {}
        outcome => outcome?,
    }
    match command {
        Command::Verify(args) => verify::run(&args, out),
        Command::Inspect(args) => Ok(inspect::run(&args, out)),
        Command::Extract(args) => extract::run(&args, out),
        Command::Devices(args) => devices::run(&args, out),
        Command::Doctor { json } => Ok(doctor::run(json, out)),
        Command::Cache { action, json } => cache::run(action, json, out),
        Command::Quirks { json } => Ok(quirks::run(json, out)),
        Command::Completions { shell } => {
            let mut script: Vec<u8> = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "spvload", &mut script);
            out.line(String::from_utf8_lossy(&script));
            Ok(Status::Passed)
        }
        Command::ManualPages { folder } => match clap_mangen::generate_to(Cli::command(), &folder) {
            Ok(()) => Ok(Status::Passed),
            Err(cause) => {
                Err(Fatal(Status::BadInput, format!("{} cannot be written: {cause}", folder.display())))
            }
        },
        Command::Worker { stage } => worker::serve(stage.as_deref()),
    }
}

fn main() -> ExitCode {
    let command = match Cli::parse().command {
        AnyCommand::Run(args) => return ExitCode::from(run::run(&args)),
        AnyCommand::Own(command) => command,
    };
    let mut out = Output::new();
    let status = run(command, &mut out).unwrap_or_else(|Fatal(status, message)| {
        output::error(&message);
        status
    });
    ExitCode::from(status.and(out.finish()) as u8)
}
