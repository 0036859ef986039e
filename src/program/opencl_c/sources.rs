//! Gathers a text with every header that it may include.
//!
//! Drivers search in different orders, so a header counts in each place where one might look for it.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::directives::{Directive, directives};
use super::macros::Macros;
use super::options::Options;
use super::tokens::{Token, splice};
use super::{Doubt, OpenClC};
use crate::spirv::{HashMap, HashSet};

/// Where a compiler may look without being told.
const USUAL_FOLDERS: [&str; 3] = [".", "/usr/local/include", "/usr/include"];
const MOST_HEADERS: usize = 20_000;
/// Headers that include each other through `..` have endless paths, which all lead to the same files.
const MOST_PATHS_TO_A_HEADER: usize = 16;
/// A folder is listed once it has been asked for so many names, which then is quicker.
const LOOKUPS_BEFORE_LISTING: usize = 32;

/// The folder that a text lies in.
#[derive(Clone)]
enum Home {
    Disk(PathBuf),
    /// The host gave the text under a name with this folder. A driver may put that anywhere.
    Given(PathBuf),
}

pub struct Header {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// Its device and inode.
    pub identity: (u64, u64),
}

/// A header that an `#include` may mean, told without its path.
pub struct Finding {
    /// The position of the including text among [`Sources::texts`].
    pub text: usize,
    pub name: Vec<u8>,
    /// 0 for the including text's own folder, and otherwise the number of a folder that is searched.
    pub folder: usize,
    /// Its position among [`Sources::headers`].
    pub header: usize,
}

#[derive(Default)]
pub struct Sources {
    /// With their lines joined: the program, the headers that it was given, and those on disk.
    pub texts: Vec<Vec<u8>>,
    pub headers: Vec<Header>,
    pub findings: Vec<Finding>,
    pub macros: Macros,
    homes: Vec<Home>,
    folders: Vec<PathBuf>,
    /// The header that each path has led to.
    visited: HashMap<PathBuf, usize>,
    /// The headers that each file has been taken for, by its folder's identity and its own.
    copies: HashMap<[(u64, u64); 2], Vec<usize>>,
    has_odd_macros: bool,
    listings: HashMap<PathBuf, Listing>,
}

enum Listing {
    AskedTimes(usize),
    /// In lower case, since a file system may ignore case.
    Names(HashSet<OsString>),
    Unreadable,
}

fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).to_owned()
}

impl Sources {
    /// After a doubt, it has the headers that were found before that.
    pub fn gather(&mut self, program: &OpenClC, options: &Options<'_>) -> Result<(), Doubt> {
        self.folders.clone_from(&options.folders);
        self.folders.extend(USUAL_FOLDERS.map(PathBuf::from));
        // PoCL compiles the text from a file there.
        self.folders.extend(std::env::var_os("POCL_CACHE_DIR").map(PathBuf::from));
        for definition in &options.definitions {
            self.macros.define(
                definition.split([' ', '(']).next().unwrap_or_default().as_bytes(),
                definition.as_bytes(),
            );
        }
        self.add_text(&program.text, Home::Given(PathBuf::new()))?;
        for (name, header) in &program.headers {
            self.add_text(header, Home::Given(folder_of(as_path(name))))?;
        }

        let mut computed: Vec<(usize, Vec<Token>)> = Vec::new();
        let mut followed: HashSet<(usize, Vec<u8>)> = HashSet::default();
        let mut next: usize = 0;
        // A header that macros name may define more macros, so this goes on until nothing is new.
        while next < self.texts.len() {
            while next < self.texts.len() {
                computed.extend(self.scan(next)?.into_iter().map(|operand| (next, operand)));
                next += 1;
            }
            if self.has_odd_macros && !computed.is_empty() {
                return Err("an #include may use a macro whose name is not ASCII");
            }
            for (text, operand) in &computed {
                for name in self.macros.file_names(operand)? {
                    if followed.insert((*text, name.clone())) {
                        self.follow(*text, &name)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_text(&mut self, text: &[u8], home: Home) -> Result<(), Doubt> {
        self.texts.push(splice(text)?);
        self.homes.push(home);
        Ok(())
    }

    /// Takes in a text's macros and plain includes, and returns the includes that macros make.
    fn scan(&mut self, position: usize) -> Result<Vec<Vec<Token>>, Doubt> {
        let (text, mut computed) = (std::mem::take(&mut self.texts[position]), Vec::<Vec<Token>>::new());
        for directive in directives(&text)? {
            match directive {
                Directive::Include(name) => self.follow(position, name)?,
                Directive::ComputedInclude(operand) => computed.push(operand),
                Directive::DefineOddName => self.has_odd_macros = true,
                Directive::Define(name, definition) => self.macros.define(name, definition),
            }
        }
        self.texts[position] = text;
        Ok(computed)
    }

    fn follow(&mut self, text: usize, name: &[u8]) -> Result<(), Doubt> {
        let (path, searched) = (as_path(name), self.folders.iter().cloned().zip(1..));
        let mut places: Vec<(PathBuf, usize)> = searched.clone().collect();
        match &self.homes[text] {
            Home::Disk(own) => places.push((own.clone(), 0)),
            Home::Given(_) if path.is_relative() && path.iter().any(|step| step == "..") => {
                return Err("an #include leads out of a folder that the driver chooses");
            }
            Home::Given(own) if own.as_os_str().is_empty() => {}
            Home::Given(own) => {
                places.extend(searched.map(|(folder, number)| (folder.join(own), usize::MAX - number)))
            }
        }
        places.truncate(if path.is_absolute() { 1 } else { places.len() });
        for (place, folder) in places {
            if self.may_hold(&place, path)
                && let Some(header) = self.visit(place.join(path))?
            {
                self.findings.push(Finding { text, name: name.to_vec(), folder, header });
            }
        }
        Ok(())
    }

    fn may_hold(&mut self, folder: &Path, name: &Path) -> bool {
        let Some(Component::Normal(first)) = name.components().next() else { return true };
        let listing = self.listings.entry(folder.to_owned()).or_insert(Listing::AskedTimes(0));
        match listing {
            Listing::AskedTimes(LOOKUPS_BEFORE_LISTING) => {
                let lower =
                    |entry: std::io::Result<std::fs::DirEntry>| Ok(entry?.file_name().to_ascii_lowercase());
                let names = std::fs::read_dir(folder).and_then(|entries| entries.map(lower).collect());
                *listing = names.map_or(Listing::Unreadable, Listing::Names);
            }
            Listing::AskedTimes(times) => *times += 1,
            Listing::Names(names) => return !first.is_ascii() || names.contains(&first.to_ascii_lowercase()),
            Listing::Unreadable => {}
        }
        true
    }

    /// The position of the header at this path, if there is one.
    fn visit(&mut self, path: PathBuf) -> Result<Option<usize>, Doubt> {
        const UNREADABLE: Doubt = "a header cannot be read";
        if let Some(&known) = self.visited.get(&path) {
            return Ok(Some(known));
        }
        let found = match std::fs::metadata(&path) {
            Ok(found) if found.is_file() => found,
            Ok(found) if found.is_dir() => return Ok(None),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            _ => return Err(UNREADABLE),
        };
        let folder = std::fs::metadata(folder_of(&path)).or(Err(UNREADABLE))?;
        let copies = self.copies.entry([&folder, &found].map(|file| (file.dev(), file.ino()))).or_default();
        if copies.len() == MOST_PATHS_TO_A_HEADER {
            return Ok(copies.first().copied());
        }
        copies.push(self.headers.len());
        if self.headers.len() == MOST_HEADERS {
            return Err("it may include more than 20,000 headers");
        }
        let bytes = std::fs::read(&path).or(Err(UNREADABLE))?;
        self.add_text(&bytes, Home::Disk(folder_of(&path)))?;
        self.visited.insert(path.clone(), self.headers.len());
        self.headers.push(Header { path, bytes, identity: (found.dev(), found.ino()) });
        Ok(Some(self.headers.len() - 1))
    }
}
