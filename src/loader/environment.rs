//! Settings from environment variables, as people type them.

use std::path::PathBuf;

use etcetera::BaseStrategy;

use crate::error::{Error, ErrorKind, Result};
use crate::program::BuildMode;

/// Reads a variable with `parse`. One that is unset or blank gives `None`.
fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = std::env::var_os(name) else { return Ok(None) };
    match value.to_str().map(str::trim) {
        Some("") => Ok(None),
        text => text.and_then(parse).map(Some).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidValue,
                format!("{name} is {value:?}, which cannot be read; give {expected}"),
            )
        }),
    }
}

pub(super) fn text(name: &str) -> Result<Option<String>> {
    read(name, "UTF-8 text", |text| Some(text.to_owned()))
}

pub(super) fn flag(name: &str) -> Result<Option<bool>> {
    read(name, "1 or 0", |text| match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    })
}

pub(super) fn size(name: &str) -> Result<Option<u64>> {
    read(name, "a size such as 500M or 2GiB", parse_size)
}

pub(super) fn build_mode() -> Result<Option<BuildMode>> {
    read("SPVLOAD_BUILD", "auto, module, kernel or parallel", |text| {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Some(BuildMode::Auto),
            "module" => Some(BuildMode::Module),
            "kernel" => Some(BuildMode::Kernel),
            "parallel" => Some(BuildMode::Parallel),
            _ => None,
        }
    })
}

pub(super) fn jobs() -> Result<Option<usize>> {
    read("SPVLOAD_JOBS", "a number from 1 up", |text| text.parse().ok().filter(|&jobs| jobs > 0))
}

/// The level that `SPVLOAD_LOG` asks for.
pub fn log_level() -> Result<Option<log::LevelFilter>> {
    read("SPVLOAD_LOG", "off, error, warn, info, debug or trace", |text| {
        if text.eq_ignore_ascii_case("warning") { Some(log::LevelFilter::Warn) } else { text.parse().ok() }
    })
}

/// A path, with a leading `~/` expanded as a shell would have done.
pub(super) fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name)?);
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

pub(super) fn default_cache_folder() -> Option<PathBuf> {
    let folder = etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir().join("spvload"));
    let folder = folder.filter(|folder| folder.is_absolute());
    if folder.is_none() {
        log::warn!("there is no home folder, so nothing is cached; set SPVLOAD_CACHE_DIR");
    }
    folder
}

/// `K`, `M`, `G` and `T` count in 1,024s, as do `KiB` and so on. `KB` and so on count in 1,000s.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let multiplier = match unit.trim().as_bytes() {
        [] | [b'b'] => 1.0,
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix)? as i32 + 1;
            match rest {
                b"" | b"i" | b"ib" => 1024f64.powi(power),
                b"b" => 1000f64.powi(power),
                _ => return None,
            }
        }
    };
    let bytes = number.parse::<f64>().ok()? * multiplier;
    (bytes < i64::MAX as f64).then_some(bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        assert_eq!(parse_size("500m"), Some(500 << 20));
        assert_eq!(parse_size("2 GB"), Some(2_000_000_000));
        assert_eq!(parse_size("1.5GiB"), Some(3 << 29));
        assert_eq!(parse_size("4096"), Some(4096));
        for unreadable in ["lots", "-1", "1,5G", "G", "5 apples", "99999999999T"] {
            assert_eq!(parse_size(unreadable), None, "{unreadable}");
        }
    }
}
