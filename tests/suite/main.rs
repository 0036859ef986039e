//! The tests that use the crate from outside. `scripts/test` sets up what they need.
//!
//! Launching is unsafe, and these tests know their own kernels.
#![allow(clippy::undocumented_unsafe_blocks)]

mod support;

mod cache;
mod cache_processes;
mod command;
mod containers;
mod conventions;
mod corpus;
mod differential;
mod docs;
mod drivers;
mod embedding;
mod failures;
mod faults;
mod hip;
mod hipcc;
mod isolation;
mod launch;
mod layer;
mod layout;
mod lifetimes;
mod linking;
mod mends;
mod packages;
mod parallel;
mod quirks;
mod remembering;
mod reported;
mod run;
mod scanner;
mod slices;
mod stress;
mod targets;
mod valgrind;
