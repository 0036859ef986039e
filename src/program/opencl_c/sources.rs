//! Hashes a text with every header that it may include.
//!
//! Drivers search in different orders, so each place where a header might be counts, whether or
//! not it is there.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::cache::{Key, KeyBuilder};

use super::directives::{self, Doubt};

/// Where a compiler may look without being told.
const USUAL_FOLDERS: [&str; 3] = [".", "/usr/local/include", "/usr/include"];
/// Options that name no file.
const HARMLESS_OPTIONS: [&str; 9] =
    ["-w", "-g", "-g0", "-gline-tables-only", "-O0", "-O1", "-O2", "-O3", "-Os"];
/// How others start that name none.
const HARMLESS_STARTS: [&str; 4] = ["-D", "-U", "-cl-", "-W"];
const MOST_PLACES: usize = 20_000;

/// The folder that a text lies in.
enum Home {
    Disk(PathBuf),
    /// The host gave the text under a name with this folder. A driver may put that anywhere.
    Given(PathBuf),
}

impl Home {
    /// Where a compiler may look for a file that the text includes.
    fn places(&self, name: &Path, folders: &[PathBuf]) -> Result<Vec<PathBuf>, Doubt> {
        let mut places: Vec<PathBuf> = folders.iter().map(|folder| folder.join(name)).collect();
        match self {
            Self::Disk(own) => places.push(own.join(name)),
            Self::Given(_) if name.is_relative() && name.iter().any(|step| step == "..") => {
                return Err("an #include leads out of a folder that the driver chooses");
            }
            Self::Given(own) => places.extend(folders.iter().map(|folder| folder.join(own).join(name))),
        }
        Ok(places)
    }
}

fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).to_owned()
}

/// `headers` are those of `clCompileProgram`, by name.
pub fn fingerprint(text: &[u8], options: &str, headers: &[(Vec<u8>, Vec<u8>)]) -> Result<Key, Doubt> {
    let mut folders = include_folders(options)?;
    folders.extend(USUAL_FOLDERS.map(PathBuf::from));
    // PoCL compiles the text from a file there.
    folders.extend(std::env::var_os("POCL_CACHE_DIR").map(PathBuf::from));
    let mut key = KeyBuilder::default().field("OpenCL C").field(text).field(options);
    let mut texts: Vec<(Vec<u8>, Home)> = vec![(directives::splice(text)?, Home::Given(PathBuf::new()))];
    for (name, header) in headers {
        key = key.field(name).field(header);
        texts.push((directives::splice(header)?, Home::Given(folder_of(as_path(name)))));
    }
    let mut visited: HashSet<PathBuf> = HashSet::new();
    let mut next: usize = 0;
    while let Some((text, home)) = texts.get(next) {
        next += 1;
        let mut paths: Vec<PathBuf> = Vec::new();
        for name in directives::includes(text)? {
            paths.extend(home.places(as_path(name), &folders)?);
        }
        for path in paths {
            if !visited.insert(path.clone()) {
                continue;
            }
            if visited.len() > MOST_PLACES {
                return Err("it includes too much");
            }
            if let Some(header) = read(&path)? {
                key = key.field(path.as_os_str().as_bytes()).field(&header);
                texts.push((directives::splice(&header)?, Home::Disk(folder_of(&path))));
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
    let mut words = words(options)?.into_iter();
    while let Some(word) = words.next() {
        if let Some(joined) = word.strip_prefix("-I") {
            let folder = if joined.is_empty() { words.next().unwrap_or_default() } else { joined };
            if folder.contains(['\\', '\'']) || folder.starts_with(['=', '$']) {
                return Err("drivers read the name of a folder differently");
            }
            folders.extend([folder, &folder.replace('"', "")].map(PathBuf::from));
        } else if word == "-D" || word == "-U" {
            words.next();
        } else if !is_harmless(word) {
            return Err("an option may name a file");
        }
    }
    Ok(folders)
}

fn is_harmless(option: &str) -> bool {
    let starts_so = HARMLESS_STARTS.iter().any(|start| option.starts_with(start));
    HARMLESS_OPTIONS.contains(&option) || (starts_so && !option.starts_with("-Wp,"))
}

/// Splits at spaces that are not between double quotes.
fn words(options: &str) -> Result<Vec<&str>, Doubt> {
    let mut is_quoted = false;
    let splits = |letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    };
    let words: Vec<&str> = options.split(splits).filter(|word| !word.is_empty()).collect();
    // A driver that reads the quotes another way would take these for words of their own.
    let mut hidden = words.iter().flat_map(|word| word.split_whitespace().skip(1));
    let has_other_quoting = options.contains(['\\', '\'']);
    if hidden.any(|word| has_other_quoting || (word.starts_with(['-', '@']) && word != "-")) {
        return Err("drivers read the quotes in its options differently");
    }
    Ok(words)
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
    fn a_given_header_may_include_its_neighbour_on_disk() {
        let root = tempfile::tempdir().unwrap();
        let options = format!("-I{}", root.path().display());
        let headers = [(b"sub/given.h".to_vec(), b"#include \"near.h\"".to_vec())];
        let before = fingerprint(b"", &options, &headers).unwrap();
        std::fs::create_dir(root.path().join("sub")).unwrap();
        std::fs::write(root.path().join("sub/near.h"), "").unwrap();
        assert!(fingerprint(b"", &options, &headers).unwrap() != before);
        assert!(fingerprint(b"#include \"../near.h\"", &options, &[]).is_err());
    }

    #[test]
    fn options_that_may_read_a_file_are_not_cached() {
        for options in [
            "-include x.h",
            "-isystem x",
            "@file",
            "-Wp,-Ix",
            "-I a\\ b",
            "-I=x",
            "-working-directory=x",
            "-DINCH=\\\" -I x",
            "-DA=\"1 -Ix -DB=2\"",
            "-DNOW=__DATE__",
        ] {
            assert!(fingerprint(b"", options, &[]).is_err(), "{options}");
        }
        assert!(fingerprint(b"", "-w -O2 -DA=\"a - b\" -cl-mad-enable", &[]).is_ok());
        assert!(fingerprint(b"", "-DNAME=\\\"text\\\" -I x", &[]).is_ok());
    }
}
