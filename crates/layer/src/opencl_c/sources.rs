//! Hashes a text with every header that it may include.
//!
//! Drivers search in different orders, so each place where a header might be counts, whether or
//! not it is there.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use spvload::unstable::cache::{Key, KeyBuilder};

use super::directives::{self, Doubt};

/// Where a compiler may look without being told.
const USUAL_FOLDERS: [&str; 3] = [".", "/usr/local/include", "/usr/include"];
/// How the options start that name no file.
const HARMLESS_OPTIONS: [&str; 7] = ["-D", "-U", "-cl-", "-w", "-W", "-g", "-O"];
const MOST_PLACES: usize = 20_000;

/// `headers` are those of `clCompileProgram`, by name.
pub fn fingerprint(text: &[u8], options: &str, headers: &[(&[u8], Vec<u8>)]) -> Result<Key, Doubt> {
    let mut folders = include_folders(options)?;
    folders.extend(USUAL_FOLDERS.map(PathBuf::from));
    let mut key = KeyBuilder::default().field("OpenCL C").field(text).field(options);
    // Each text, with the folder that it lies in.
    let mut texts: Vec<(Vec<u8>, Option<PathBuf>)> = vec![(directives::splice(text)?, None)];
    for (name, header) in headers {
        key = key.field(name).field(header);
        texts.push((directives::splice(header)?, None));
    }
    let mut visited: HashSet<PathBuf> = HashSet::new();
    let mut next: usize = 0;
    while let Some((text, own_folder)) = texts.get(next) {
        next += 1;
        let places = |name: &[u8]| -> Vec<PathBuf> {
            own_folder.iter().chain(&folders).map(|folder| folder.join(OsStr::from_bytes(name))).collect()
        };
        let paths: Vec<PathBuf> = directives::includes(text)?.into_iter().flat_map(places).collect();
        for path in paths {
            if !visited.insert(path.clone()) {
                continue;
            }
            if visited.len() > MOST_PLACES {
                return Err("it includes too much");
            }
            if let Some(header) = read(&path)? {
                key = key.field(path.as_os_str().as_bytes()).field(&header);
                texts.push((directives::splice(&header)?, path.parent().map(Path::to_owned)));
            }
        }
    }
    directives::check_macros(texts.iter().map(|(text, _)| text.as_slice()).chain([options.as_bytes()]))?;
    Ok(key.finish())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, Doubt> {
    const UNREADABLE: Doubt = "a header cannot be read";
    match std::fs::metadata(path) {
        Ok(found) if found.is_dir() => Ok(None),
        Ok(found) if found.is_file() => std::fs::read(path).map(Some).map_err(|_| UNREADABLE),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        _ => Err(UNREADABLE),
    }
}

fn include_folders(options: &str) -> Result<Vec<PathBuf>, Doubt> {
    let mut folders: Vec<PathBuf> = Vec::new();
    let mut words = words(options).into_iter();
    while let Some(word) = words.next() {
        if let Some(joined) = word.strip_prefix("-I") {
            let folder = if joined.is_empty() { words.next().unwrap_or_default() } else { joined.to_owned() };
            if folder.contains(['\\', '\'']) {
                return Err("drivers read the quoting of a folder differently");
            }
            folders.extend([folder.replace('"', ""), folder].map(PathBuf::from));
        } else if word == "-D" || word == "-U" {
            words.next();
        } else if word.starts_with("-Wp,") || !HARMLESS_OPTIONS.iter().any(|start| word.starts_with(start)) {
            return Err("an option may name a file");
        }
    }
    Ok(folders)
}

/// Splits at spaces that are not between double quotes.
fn words(options: &str) -> Vec<String> {
    let mut is_quoted = false;
    let splits = |letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    };
    options.split(splits).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_follows_every_place_where_a_header_may_be() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        let options = format!("-I \"{0}/a b\" -D X=1 -I{0}/c", root.path().display());
        let key = || fingerprint(b"#include <sub/outer.h>", &options, &[]).unwrap();
        let mut seen = HashSet::from([key()]);
        for (path, text) in [
            ("c/sub/outer.h", "#include \"inner.h\"\n#include \"outer.h\""),
            ("c/sub/inner.h", "1"),
            ("c/sub/inner.h", "2"),
            ("a b/inner.h", "2"),
            ("a b/sub/outer.h", ""),
        ] {
            write(path, text);
            assert!(seen.insert(key()), "{path}");
        }
        write("c/unrelated.h", "");
        assert!(seen.contains(&key()));
        write("c/sub/inner.h", "__TIME__");
        assert!(fingerprint(b"#include <sub/outer.h>", &options, &[]).is_err());
    }

    #[test]
    fn options_that_may_read_a_file_are_not_cached() {
        for options in ["-include x.h", "-isystem x", "@file", "-Wp,-Ix", "-I a\\ b", "-DNOW=__DATE__"] {
            assert!(fingerprint(b"", options, &[]).is_err(), "{options}");
        }
    }
}
