//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};

const STATUSES: &str = "\
Exit status:
  0  every module passed the checks asked for
  1  a module failed: malformed, rejected, kernels missing, or the driver died on it
  2  bad usage, or a path that cannot be read or holds no OpenCL SPIR-V
  3  the check could not be made: no OpenCL, no device that takes SPIR-V, no compiler, or --strict and unchecked code";

/// Builds SPIR-V on OpenCL drivers, and proves that every kernel exists
#[derive(Parser)]
#[command(name = "spvload", version, after_help = STATUSES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: AnyCommand,
}

/// `run` exits with its program's status. The other commands use spvload's own statuses.
#[derive(Subcommand)]
pub enum AnyCommand {
    /// Run an unchanged OpenCL program, with its builds verified and cached
    #[command(after_help = "The exit status is the program's, or 125 to 127 if it could not be started.")]
    Run(RunArgs),
    #[command(flatten)]
    Own(Command),
}

#[derive(Args)]
pub struct RunArgs {
    /// Print the builds, cache hits, failures and time at the end
    #[arg(long)]
    pub summary: bool,
    /// Fill the cache even where that is slow, as on PoCL
    #[arg(long)]
    pub fill: bool,
    /// Exit with 125 if no process used the layer, or a program was built that it could not verify
    #[arg(long)]
    pub require: bool,
    /// Write what became of each build to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Add every build to this recording, which verify can replay
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Become the program, as the child of this process
    #[arg(long, hide = true)]
    pub child_of: Option<i32>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub program: Vec<OsString>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build modules, check that every kernel exists, and fill the cache
    #[command(after_help = STATUSES)]
    Verify(Box<VerifyArgs>),
    /// Show each kernel's arguments, requirements and imports
    Inspect(InspectArgs),
    /// Write the modules in executables, libraries and bundles to .spv files
    Extract(ExtractArgs),
    /// List the OpenCL devices
    Devices(DevicesArgs),
    /// Check that OpenCL, the layer, the cache and the compilers work here
    #[command(after_help = "The exit status is 1 if a check failed, and otherwise 0.")]
    Doctor {
        /// Write one JSON document, for a bug report
        #[arg(long)]
        json: bool,
    },
    /// Look at the cache, or clean it
    Cache {
        action: CacheAction,
        /// Write one JSON document
        #[arg(long)]
        json: bool,
    },
    /// List the rewrites that steer round driver bugs
    Quirks {
        /// Write one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Write a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder, for scripts/install
    #[command(hide = true)]
    ManualPages { folder: PathBuf },
    #[command(hide = true)]
    Worker { stage: Option<String> },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CacheAction {
    /// Print the folder
    Dir,
    /// Print the number of entries, their size and the limit
    Stats,
    /// List the entries, the most recently used first
    List,
    /// Remove leftovers, and old entries until the rest fit the limit
    Prune,
    /// Remove every entry
    Clear,
}

#[derive(Args)]
pub struct Paths {
    /// SPIR-V, offload bundles, executables, libraries, objects, archives, recordings, .cl files or folders; - is stdin
    #[arg(required = true, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// Use no driver: predict which kernels would be missing
    #[arg(long = "static", conflicts_with_all = ["device", "per_kernel"])]
    pub without_driver: bool,
    /// Use no driver: check for the device of this profile: a built-in name, an export, or the output of clinfo --json
    #[arg(long, value_name = "PROFILE", conflicts_with_all = ["device", "per_kernel"])]
    pub target: Vec<PathBuf>,
    /// Use no device: build with a GPU's own compiler, such as intel:dg2 or mesa:mali-g52
    #[arg(long, value_name = "TARGET", conflicts_with_all = ["device", "per_kernel", "target", "without_driver"])]
    pub compile_for: Vec<String>,
    /// Do not fail a kernel that the loader leaves out because the device lacks doubles or the like
    #[arg(long)]
    pub optional_kernels: bool,
    /// Build only on devices with this index or part of a name [default: all that take SPIR-V]
    #[arg(long, value_name = "SEL")]
    pub device: Vec<String>,
    /// Fail unless some module has a kernel of exactly this name
    #[arg(long, value_name = "KERNEL")]
    pub expect: Vec<String>,
    /// Link this library into each module
    #[arg(long, value_name = "FILE")]
    pub link: Vec<PathBuf>,
    /// Take imports that match as the driver's own; * and ? are wildcards
    #[arg(long, value_name = "PATTERN")]
    pub allow_import: Vec<String>,
    /// Build each kernel alone, as SPVLOAD_BUILD=kernel does
    #[arg(long)]
    pub per_kernel: bool,
    /// Build options for .cl files and SPIR-V; a recording has its own
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    pub options: Option<String>,
    /// Switch quirks, as in all,-subgroup-size
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    pub quirks: Option<String>,
    /// Exit with 3 if device code was found that cannot be checked, such as bitcode
    #[arg(long)]
    pub strict: bool,
    /// Fail only on failures that this file does not list
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Record this run's failures for --baseline
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
    /// Neither read nor fill the cache
    #[arg(long)]
    pub no_cache: bool,
    /// The time allowed for one module on one device; 0 is no limit
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    pub timeout: Duration,
    /// How many builds run at a time [default: the number of cores]
    #[arg(long, short, value_name = "N", value_parser = jobs)]
    pub jobs: Option<NonZeroUsize>,
    /// Write one JSON document instead of the report
    #[arg(long)]
    pub json: bool,
    /// Also write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Show only the counts, and the causes of failures
    #[arg(long, short, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Show whole names and logs, and the files that were skipped
    #[arg(long, short)]
    pub verbose: bool,
    #[command(flatten)]
    pub inputs: Paths,
}

impl VerifyArgs {
    pub fn uses_driver(&self) -> bool {
        !self.without_driver && self.target.is_empty()
    }
}

#[derive(Args)]
pub struct DevicesArgs {
    /// Only the devices with this index or part of a name
    #[arg(long, value_name = "SEL")]
    pub device: Option<String>,
    /// Write the device's profile, for verify --target
    #[arg(long, value_name = "FILE")]
    pub export: Option<PathBuf>,
    /// Write one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InspectArgs {
    /// Write one JSON document
    #[arg(long)]
    pub json: bool,
    /// Also list the instructions
    #[arg(long)]
    pub disassemble: bool,
    /// Show whole names, and helper kernels
    #[arg(long, short)]
    pub verbose: bool,
    #[command(flatten)]
    pub inputs: Paths,
}

#[derive(Args)]
pub struct ExtractArgs {
    /// The folder to write to; it is created if need be
    #[arg(long, short, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub out: PathBuf,
    #[command(flatten)]
    pub inputs: Paths,
}

fn jobs(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.trim().parse().map_err(|_| "give a whole number from 1 up, or leave the flag out for one job a core")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().trim_end_matches('s').parse::<f64>().ok();
    number
        .and_then(|number| Duration::try_from_secs_f64(number).ok())
        .ok_or("give a number of seconds, such as 90 or 0.5")
}
