//! The tests that use the crate from outside. `scripts/test` sets up what they need.
//!
//! A test that is not ignored needs one driver and no compiler for device code. If that driver must
//! be Intel's CPU runtime, the test's name starts with `on_intel_`, so that `scripts/test` can leave
//! it out where it uses the system's driver. Any other test is ignored, with a reason that names what
//! it needs, and `scripts/test --all` runs it.
//!
//! Launching is unsafe, and these tests know their own kernels.
#![allow(clippy::undocumented_unsafe_blocks)]

mod support;

mod cache;
mod cache_processes;
mod command;
mod compilers;
mod containers;
mod conventions;
mod corpus;
mod differential;
mod docs;
mod doctor;
mod drivers;
mod embedding;
mod failures;
mod faults;
mod hip;
mod hip_differential;
mod hip_kernels;
mod hip_library;
mod hipcc;
mod isolation;
mod launch;
mod layer;
mod layer_reach;
mod layer_sources;
mod layout;
mod lifetimes;
mod linking;
mod mends;
mod packages;
mod parallel;
mod passes;
mod quirks;
mod recording;
mod remembering;
mod reported;
mod run;
mod scanner;
mod service;
mod slices;
mod stress;
mod sycl;
mod targets;
mod valgrind;
