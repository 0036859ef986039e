//! What rewrites need to know about a draft. Nothing here changes it.

pub mod cache;
pub mod calls;
pub mod divergence;
pub mod flow;
pub mod hazards;
pub mod initial;
pub mod meetings;
pub mod origins;
mod reach;
pub mod requirements;
pub mod schedule;
pub mod spaces;
pub mod strings;
pub mod types;
pub mod usage;
pub mod uses;
