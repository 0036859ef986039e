//! What is known of an OpenCL C program before the driver compiles it.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::directives::Words;
use super::kernels::certain_kernels;
use super::options::Options;
use super::sources::Sources;
use super::{Doubt, OpenClC};
use crate::cache::{Key, KeyBuilder};
use crate::spirv::HashMap;

/// The words by which a program uses the clock, or looks at the disk.
const UNKNOWABLE: [&str; 6] =
    ["__TIME__", "__DATE__", "__TIMESTAMP__", "__has_include", "__has_include_next", "__has_embed"];
/// The words by which a header's path can get into the binary.
const TELLING_PATHS: [&str; 4] =
    ["__FILE__", "__builtin_FILE", "__builtin_source_location", "__PRETTY_FUNCTION__"];

/// The hash of all that a compile or a link reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint {
    pub current: Key,
    /// The hash with the headers' paths in it, under which earlier releases stored the program.
    pub former: Option<Key>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Reading {
    pub fingerprint: Result<Fingerprint, Doubt>,
    /// The kernels that it must have. There is no list if some macro's definition may have been missed.
    pub kernels: Option<Vec<CString>>,
    /// An option to add to the driver's call. It differs whenever a header does, so that a cache
    /// in the driver cannot answer with a binary of other headers.
    salt: Option<String>,
    /// Those that it may read from disk, each after its path.
    pub(in crate::program) headers: Vec<(PathBuf, Vec<u8>)>,
}

/// PoCL treats no options and empty ones differently, so their keys differ.
fn as_given(options: Option<&CStr>) -> &[u8] {
    options.map_or(&[], CStr::to_bytes_with_nul)
}

impl Reading {
    /// `added` are the options that the driver adds to every build. `may_be_stale` says that the
    /// driver has a cache of its own which may not notice a change to a header.
    pub fn of(program: &OpenClC, added: &[u8], may_be_stale: bool) -> Self {
        let mut sources = Sources::default();
        let reading = Self::try_of(program, added, may_be_stale, &mut sources);
        let reading = reading.unwrap_or_else(|why| Self {
            fingerprint: Err(why),
            kernels: None,
            salt: None,
            headers: Vec::new(),
        });
        Self {
            headers: sources.headers.into_iter().map(|header| (header.path, header.bytes)).collect(),
            ..reading
        }
    }

    fn try_of(
        program: &OpenClC,
        added: &[u8],
        may_be_stale: bool,
        sources: &mut Sources,
    ) -> Result<Self, Doubt> {
        let text = [program.options.as_deref().unwrap_or_default().to_bytes(), added].concat();
        let text = str::from_utf8(&text).or(Err("its options are not UTF-8"))?;
        let options = Options::parse(text)?;
        sources.gather(program, &options)?;
        let words = Words::of(sources.texts.iter().map(Vec::as_slice).chain([text.as_bytes()]));

        let with_paths = hash_with_paths(program, text, sources);
        let has_debug_info =
            options.without_folders.iter().any(|word| word.starts_with("-g") && *word != "-g0");
        let paths_matter =
            has_debug_info || words.has("assert") || TELLING_PATHS.iter().any(|word| words.can_make(word));
        let current =
            if paths_matter { with_paths } else { hash_without_paths(program, &options, sources, &words) };
        let needs_salt = may_be_stale && !sources.headers.is_empty();
        let is_unknowable = UNKNOWABLE.iter().any(|word| words.can_make(word));
        let is_plain_c = !text.contains("-cl-std=CLC++") && !text.contains("-cl-std=clc++");
        Ok(Self {
            fingerprint: if is_unknowable {
                Err("it may use the time, or ask whether a file exists")
            } else {
                Ok(Fingerprint { current, former: Some(with_paths).filter(|_| !needs_salt) })
            },
            kernels: is_plain_c.then(|| certain_kernels(&sources.texts[0], &sources.macros)),
            salt: needs_salt.then(|| format!("-D__spvload_inputs_{}", &current.hex()[..32])),
            headers: Vec::new(),
        })
    }

    /// The options for the driver's call, if they differ from those that the host gave.
    pub fn salted(&self, options: Option<&CStr>) -> Option<CString> {
        CString::new([options.unwrap_or_default().to_bytes(), b" ", self.salt.as_ref()?.as_bytes()].concat())
            .ok()
    }

    pub fn of_link(objects: &[&Self], options: Option<&CStr>) -> Self {
        let join = |keys: Vec<Key>| {
            let start = KeyBuilder::default().field("link").field(as_given(options));
            keys.iter().fold(start, |key, object| key.field(object.0)).finish()
        };
        let all: Result<Vec<Fingerprint>, Doubt> = objects.iter().map(|object| object.fingerprint).collect();
        let kernels: Option<Vec<Vec<CString>>> =
            objects.iter().map(|object| object.kernels.clone()).collect();
        Self {
            fingerprint: all.map(|all| Fingerprint {
                current: join(all.iter().map(|object| object.current).collect()),
                former: all.iter().map(|object| object.former).collect::<Option<Vec<Key>>>().map(join),
            }),
            kernels: kernels.map(|lists| lists.concat()),
            salt: None,
            headers: Vec::new(),
        }
    }
}

fn hash_with_paths(program: &OpenClC, options: &str, sources: &Sources) -> Key {
    let mut key = KeyBuilder::default().field("OpenCL C").field(&program.text).field(options);
    for (name, header) in &program.headers {
        key = key.field(name).field(header);
    }
    for header in &sources.headers {
        key = key.field(header.path.as_os_str().as_bytes()).field(&header.bytes);
    }
    KeyBuilder::default().field(key.finish().0).field(as_given(program.options.as_deref())).finish()
}

fn hash_without_paths(program: &OpenClC, options: &Options<'_>, sources: &Sources, words: &Words<'_>) -> Key {
    let number = |number: usize| (number as u64).to_le_bytes();
    let mut key = KeyBuilder::default().field("OpenCL C anywhere").field(&program.text);
    key = key.field([program.options.is_some().into()]).field(options.without_folders.join("\0"));
    key = key.field([program.headers.len(), sources.headers.len()].map(number).as_flattened());
    for (name, header) in &program.headers {
        key = key.field(name).field(header);
    }
    // Only `#pragma once` and `#import` can tell one file from its copy.
    let tells_copies = words.has("once") || words.has("import");
    let mut firsts: HashMap<(u64, u64), usize> = HashMap::default();
    for (position, header) in sources.headers.iter().enumerate() {
        let first = *firsts.entry(header.identity).or_insert(position);
        key = key.field(&header.bytes).field(number(if tells_copies { first } else { 0 }));
    }
    for finding in &sources.findings {
        key = key
            .field(&finding.name)
            .field([finding.text, finding.folder, finding.header].map(number).as_flattened());
    }
    key.finish()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::path::Path;

    use super::*;

    fn write(root: &Path, path: &str, text: &str) {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), text).unwrap();
    }

    fn key(text: &str, options: &str, headers: &[(&str, &str)]) -> Result<Key, Doubt> {
        let headers = headers.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        let program = OpenClC { text: text.into(), headers, options: CString::new(options).ok() };
        Ok(Reading::of(&program, b"", false).fingerprint?.current)
    }

    #[test]
    fn the_key_follows_every_place_where_a_header_may_be() {
        let root = tempfile::tempdir().unwrap();
        let options = format!("-I \"{0}/a b\" -D X=1 -I{0}/c", root.path().display());
        let key = || key("#include <sub/outer.h>", &options, &[]);
        let mut seen = HashSet::from([key().unwrap()]);
        for (path, text) in [
            ("c/sub/outer.h", "#include \"inner.h\"\n#include \"outer.h\"\n#include LATE"),
            ("c/sub/inner.h", "1"),
            ("c/sub/inner.h", "#define LATE <late.h>"),
            ("c/late.h", "1"),
            ("a b/inner.h", "2"),
            ("a b/sub/outer.h", ""),
        ] {
            write(root.path(), path, text);
            assert!(seen.insert(key().unwrap()), "{path}");
        }
        write(root.path(), "c/unrelated.h", "");
        assert!(seen.contains(&key().unwrap()));
        std::fs::rename(root.path().join("c/late.h"), root.path().join("a b/late.h")).unwrap();
        assert!(!seen.contains(&key().unwrap()));
        write(root.path(), "c/sub/inner.h", "__TIME__");
        assert!(key().is_err());
    }

    #[test]
    fn a_moved_folder_keeps_its_key_unless_its_path_can_reach_the_binary() {
        let root = tempfile::tempdir().unwrap();
        for (text, options, is_kept) in [("1", "", true), ("__FILE__", "", false), ("1", "-g", false)] {
            let [here, there] = ["here", "there"].map(|folder| {
                write(root.path(), &format!("{folder}/a.h"), text);
                key("#include <a.h>", &format!("{options} -I {}/{folder}", root.path().display()), &[])
                    .unwrap()
            });
            assert_eq!(here == there, is_kept, "{text} {options}");
        }
    }

    #[test]
    fn a_thousand_headers_in_a_hundred_folders_each_count() {
        let root = tempfile::tempdir().unwrap();
        (0..1000).for_each(|number| write(root.path(), &format!("{}/{number}.h", number % 100), ""));
        let text: String = (0..1000).map(|number| format!("#include <{number}.h>\n")).collect();
        let options: String =
            (0..100).map(|number| format!("-I{}/{number} ", root.path().display())).collect();
        let before = key(&text, &options, &[]).unwrap();
        write(root.path(), "99/999.h", "1");
        assert!(key(&text, &options, &[]).unwrap() != before);
    }

    #[test]
    fn headers_that_include_each_other_through_their_parent_are_followed() {
        let root = tempfile::tempdir().unwrap();
        let options = format!("-I{}/inc", root.path().display());
        let keys = ["1", "2"].map(|text| {
            write(root.path(), "inc/a.h", "#include \"../inc/a.h\"\n#include \"../inc/b.h\"");
            write(root.path(), "inc/b.h", &format!("#include \"../inc/a.h\"\n{text}"));
            key("#include <a.h>", &options, &[]).unwrap()
        });
        assert!(keys[0] != keys[1] && key("#define é \"a.h\"\n#include é", "", &[]).is_err());
    }

    #[test]
    fn a_given_header_may_include_its_neighbour_on_disk() {
        let root = tempfile::tempdir().unwrap();
        let (options, headers) =
            (format!("-I{}", root.path().display()), [("sub/given.h", "#include \"near.h\"")]);
        let before = key("", &options, &headers).unwrap();
        write(root.path(), "sub/near.h", "");
        assert!(key("", &options, &headers).unwrap() != before);
        assert!(
            key("#include \"../near.h\"", &options, &[]).is_err() && key("", "-DNOW=__DATE__", &[]).is_err()
        );
    }
}
