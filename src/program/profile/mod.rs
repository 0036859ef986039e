//! A device's abilities as a small text, so that modules can be checked for a device that is not there.

mod clinfo;
mod ocloc;
mod prediction;

pub use ocloc::Ocloc;
pub use prediction::Lack;

use opencl3::device::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;

use crate::cl::{DeviceInfo, Feature, parse_version};
use crate::text::{edited_lines, escape};

const FORMAT: &str = "spvload profile";
/// It ends a list that may have more.
const OPEN_END: &str = "...";

const BUILT_IN: &[(&str, &str)] = &[
    ("mali-g52", include_str!("built_in/mali-g52.txt")),
    ("mali-g610", include_str!("built_in/mali-g610.txt")),
    ("panfrost-g52", include_str!("built_in/panfrost-g52.txt")),
    ("panfrost-g610", include_str!("built_in/panfrost-g610.txt")),
    ("intel-tgllp", include_str!("built_in/intel-tgllp.txt")),
    ("intel-dg2", include_str!("built_in/intel-dg2.txt")),
    ("intel-bmg", include_str!("built_in/intel-bmg.txt")),
    ("intel-pvc", include_str!("built_in/intel-pvc.txt")),
    ("intel-alder-lake-n", include_str!("built_in/intel-alder-lake-n.txt")),
];

/// What a profile may leave out. The device is then taken to have enough of it.
const ABILITIES: &[&str] = &[
    "spirv",
    "address bits",
    "doubles",
    "halves",
    "64-bit atomics",
    "subgroups",
    "generic pointers",
    "program-scope variables",
    "subgroup sizes",
    "local memory",
    "argument bytes",
    "extensions",
];

const FEATURES_BY_EXTENSION: &[(&str, &str)] =
    &[("doubles", "cl_khr_fp64"), ("halves", "cl_khr_fp16"), ("64-bit atomics", "cl_khr_int64_base_atomics")];

pub struct Profile {
    pub device: DeviceInfo,
    /// Whether a driver gave it.
    pub is_measured: bool,
    pub unknown: Vec<&'static str>,
}

impl Profile {
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    pub fn built_in_text(name: &str) -> Option<&'static str> {
        BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| *text)
    }

    pub fn text_of(device: &DeviceInfo) -> String {
        let version = |(major, minor): (u8, u8)| format!("{major}.{minor}");
        let answer = |has: bool| if has { "yes" } else { "no" }.to_owned();
        let feature = |feature: Feature| Some(answer(device.supports(feature)));
        let sizes: Vec<String> = device.subgroup_sizes.iter().map(usize::to_string).collect();
        let fields = [
            ("name", Some(device.name.clone())),
            ("platform", Some(device.platform.clone())),
            ("vendor", Some(device.vendor.clone())),
            ("opencl", Some(version(device.opencl_version()))),
            ("spirv", Some(device.spirv.map_or("none".to_owned(), version))),
            ("address bits", Some(device.address_bits.to_string())),
            ("doubles", feature(Feature::Doubles)),
            ("halves", feature(Feature::Halves)),
            ("64-bit atomics", feature(Feature::Atomics64)),
            ("subgroups", feature(Feature::Subgroups)),
            ("generic pointers", feature(Feature::GenericPointers)),
            ("program-scope variables", Some(answer(device.global_variables))),
            ("subgroup sizes", (!sizes.is_empty()).then(|| sizes.join(" "))),
            ("local memory", Some(device.local_memory.to_string())),
            ("argument bytes", Some(device.argument_bytes.to_string())),
            ("extensions", Some(device.extensions.split_whitespace().collect::<Vec<&str>>().join(" "))),
            ("spirv extensions", device.spirv_extensions.as_ref().map(|names| names.join(" "))),
        ];
        let lines =
            fields.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", escape(&value?))));
        format!("{FORMAT} 1\n# Driver {}\n{}", escape(&device.driver_version), lines.collect::<String>())
    }

    /// The error names the line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut device = DeviceInfo::default();
        (device.spirv, device.version) = (Some((1, 6)), "OpenCL 3.0".to_owned());
        (device.subgroups, device.generic_pointers, device.global_variables) = (true, true, true);
        device.svm = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
        (device.local_memory, device.argument_bytes) = (u64::MAX, usize::MAX);
        let mut profile = Self { device, is_measured: true, unknown: ABILITIES.to_vec() };

        let mut given: Vec<(String, &str)> = Vec::new();
        for (line, number) in edited_lines(text, FORMAT, "spvload devices --export")? {
            let mistake = |why: &str| format!("line {number} cannot be read: {why}");
            let (key, value) = line.split_once('=').ok_or_else(|| mistake("write it as KEY = VALUE"))?;
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            if given.iter().any(|(earlier, _)| *earlier == key) {
                return Err(mistake(&format!("{key:?} is given twice")));
            }
            profile.set(&key, value).map_err(|why| mistake(&why))?;
            profile.unknown.retain(|&unknown| unknown != key || value.ends_with(OPEN_END));
            given.push((key, value));
        }
        if profile.device.name.is_empty() {
            return Err("it has no line \"name = ...\"".to_owned());
        }
        // A feature's own line wins over the list of extensions.
        for (feature, extension) in FEATURES_BY_EXTENSION {
            let has = match given.iter().find(|(key, _)| key == feature) {
                Some((_, value)) => yes_or_no(value)?,
                None if profile.unknown.contains(&"extensions") => true,
                None => continue,
            };
            let others = profile.device.extensions.split_whitespace().filter(|name| name != extension);
            profile.device.extensions =
                others.chain(has.then_some(*extension)).collect::<Vec<&str>>().join(" ");
        }
        Ok(profile)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let device = &mut self.device;
        let version = || parse_version(value).ok_or(format!("{value:?} is no version, such as 1.2"));
        match key {
            "measured" => self.is_measured = yes_or_no(value)?,
            "name" => device.name = value.to_owned(),
            "platform" => device.platform = value.to_owned(),
            "vendor" => device.vendor = value.to_owned(),
            "opencl" => device.version = version().map(|_| format!("OpenCL {value}"))?,
            "spirv" => {
                device.spirv = if value.eq_ignore_ascii_case("none") { None } else { Some(version()?) }
            }
            "address bits" if matches!(value, "32" | "64") => device.address_bits = number(value)?,
            "address bits" => return Err("give 32 or 64".to_owned()),
            "doubles" | "halves" | "64-bit atomics" => _ = yes_or_no(value)?,
            "subgroups" => device.subgroups = yes_or_no(value)?,
            "generic pointers" => device.generic_pointers = yes_or_no(value)?,
            "program-scope variables" => device.global_variables = yes_or_no(value)?,
            "subgroup sizes" => device.subgroup_sizes = words(value).map(number).collect::<Result<_, _>>()?,
            "local memory" => device.local_memory = number(value)?,
            "argument bytes" => device.argument_bytes = number(value)?,
            "extensions" => {
                device.extensions = words(value).collect::<Vec<&str>>().join(" ").to_ascii_lowercase()
            }
            "spirv extensions" => device.spirv_extensions = Some(words(value).map(spirv_extension).collect()),
            _ => {
                return Err(format!("{key:?} is no key; spvload devices --export writes all that there are"));
            }
        }
        Ok(())
    }
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([' ', '\t', ',']).filter(|word| !word.is_empty())
}

/// In any case of letters, to its own: `SPV_KHR_expect_assume`.
fn spirv_extension(typed: &str) -> String {
    let end_of_vendor = typed.match_indices('_').nth(1).map_or(0, |(at, _)| at);
    let (vendor, name) = typed.split_at(end_of_vendor);
    vendor.to_ascii_uppercase() + &name.to_ascii_lowercase()
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is no whole number"))
}

fn yes_or_no(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "yes" => Ok(true),
        "no" => Ok(false),
        _ => Err(format!("{text:?} is neither yes nor no")),
    }
}
