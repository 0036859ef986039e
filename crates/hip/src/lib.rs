//! A small HIP runtime on spvload. `docs/hip.md` lists its calls. Each has the contract of HIP's
//! function of the same name.
#![allow(non_snake_case, non_camel_case_types, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod api;
mod core;
