//! The functions that chipStar's compiler leaves for the runtime to supply. Their sources are in
//! `spirv/devlib`. Each part is a module of its own, so a kernel gets no needs that it did not ask for.

use super::source::NamedModule;
use crate::cl::DeviceInfo;
use crate::spirv::{Linkage, Spirv};

macro_rules! part {
    ($name:literal) => {
        (
            concat!("built-in ", $name),
            include_bytes!(concat!("../../spirv/devlib/", $name, ".spv")).as_slice(),
        )
    };
}

type Part = (&'static str, &'static [u8]);

fn part_for(symbol: &str, adds_natively: [bool; 2]) -> Option<Part> {
    if symbol == "_Z13__chip_balloti" {
        return Some(part!("ballot"));
    }
    let (operation, width) = symbol.strip_prefix("__chip_atomic_")?.rsplit_once('_')?;
    Some(match (operation.strip_suffix("_system").unwrap_or(operation), width) {
        ("add", "f32") if adds_natively[0] => part!("add_f32_native"),
        ("add", "f64") if adds_natively[1] => part!("add_f64_native"),
        ("add", "f32") => part!("add_f32"),
        ("add", "f64") => part!("add_f64"),
        ("min" | "max", "f32") => part!("minmax_f32"),
        ("min" | "max", "f64") => part!("minmax_f64"),
        _ => return None,
    })
}

/// Whether the built-in device library defines this import.
pub fn is_supplied(symbol: &str) -> bool {
    part_for(symbol, [false; 2]).is_some()
}

/// The parts that `module` imports from, in the form that suits the device.
pub(super) fn parts_needed(module: &Spirv<'_>, device: &DeviceInfo) -> Vec<NamedModule> {
    let mut parts: Vec<Part> =
        module.symbols(Linkage::Import).filter_map(|symbol| part_for(&symbol, device.atomic_add)).collect();
    parts.sort_by_key(|&(name, _)| name);
    parts.dedup_by_key(|&mut (name, _)| name);
    parts.into_iter().filter_map(|(name, bytes)| Some((name.to_owned(), Spirv::parse(bytes).ok()?))).collect()
}
