//! A recording on disk: a tar archive that is only ever appended to. Each member is named by the
//! hash of its content, so a repeat is stored once, and damage is found.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::build::{Recorded, name_for};

const BLOCK: u64 = 512;
const FIRST_MEMBER: &str = "spvload-recording";
const FORMAT: &[u8] = b"spvload recording 1\n";
const LARGEST_MEMBER: u64 = 1 << 30;

#[derive(Default)]
struct Listing {
    members: Vec<(String, Range<u64>)>,
    /// Where the next member goes. Beyond it is at most what a killed writer left.
    end: u64,
    has_gaps: bool,
}

/// After a damaged header, it goes on at the next block that is a sound one.
fn list(file: &File, start: u64) -> io::Result<Listing> {
    let (size, mut listing) = (file.metadata()?.len(), Listing { end: start, ..Listing::default() });
    let mut block = [0; BLOCK as usize];
    while listing.end + BLOCK <= size {
        file.read_exact_at(&mut block, listing.end)?;
        let (header, content) = (tar::Header::from_byte_slice(&block), listing.end + BLOCK);
        let mut resealed = header.clone();
        resealed.set_cksum();
        match header
            .entry_size()
            .ok()
            .filter(|&length| length <= LARGEST_MEMBER && header.cksum().ok() == resealed.cksum().ok())
        {
            Some(length) if content + length > size => break,
            Some(length) => {
                listing.members.push((
                    String::from_utf8_lossy(&header.path_bytes()).into_owned(),
                    content..content + length,
                ));
                listing.end = content + length.next_multiple_of(BLOCK);
            }
            None => {
                listing.has_gaps |= block.iter().any(|&byte| byte != 0);
                listing.end = content;
            }
        }
    }
    Ok(listing)
}

fn add_member(archive: &mut Vec<u8>, name: &str, content: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name)?;
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    header.set_cksum();
    archive.extend_from_slice(header.as_bytes());
    archive.extend_from_slice(content);
    archive.resize(archive.len().next_multiple_of(BLOCK as usize), 0);
    Ok(())
}

pub fn is_recording(path: &Path) -> bool {
    let mut name = [0; FIRST_MEMBER.len() + 1];
    let is_read =
        path.is_file() && File::open(path).and_then(|file| file.read_exact_at(&mut name, 0)).is_ok();
    is_read && name.strip_suffix(b"\0") == Some(FIRST_MEMBER.as_bytes())
}

fn check_version(file: &File) -> io::Result<()> {
    let mut line = [0; FORMAT.len()];
    if file.read_exact_at(&mut line, BLOCK).is_ok() && line == FORMAT {
        return Ok(());
    }
    Err(io::Error::new(ErrorKind::InvalidData, "it is no recording that this release of spvload can use"))
}

/// Adds to a recording, which other processes may be adding to as well.
#[derive(Default)]
pub struct Writer {
    names: HashSet<String>,
    /// How far the file has been listed.
    end: u64,
}

impl Writer {
    /// Makes the recording if the file is absent or empty, and fails if it is something else.
    pub fn prepare(path: &Path) -> io::Result<()> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        if file.metadata()?.len() > 0 {
            return check_version(&file);
        }
        let mut archive: Vec<u8> = Vec::new();
        add_member(&mut archive, FIRST_MEMBER, FORMAT)?;
        file.write_all_at(&archive, 0)
    }

    /// The file is opened each time, since a host may close any descriptor.
    pub fn add(&mut self, path: &Path, build: &Recorded) -> io::Result<()> {
        let name = name_for(&serde_json::to_vec(&build.step)?, "builds", "json");
        if self.names.contains(&name) {
            return Ok(());
        }
        let file = File::options().read(true).write(true).open(path)?;
        file.lock()?;
        let listing = list(&file, self.end)?;
        self.names.extend(listing.members.into_iter().map(|(name, _)| name));
        self.end = listing.end;
        // The files come first, so that a build is never there without them.
        let (json, mut archive) = (serde_json::to_vec(build)?, Vec::<u8>::new());
        let members = build.files.iter().map(|(name, bytes)| (name, &bytes[..])).chain([(&name, &json[..])]);
        for (name, content) in members.filter(|(name, _)| !self.names.contains(*name)) {
            add_member(&mut archive, name, content)?;
        }
        if !archive.is_empty() {
            file.set_len(self.end)?;
            file.write_all_at(&archive, self.end)?;
        }
        Ok(())
    }
}

pub struct Contents {
    /// The sound ones, in the order of their recording.
    pub builds: Vec<Recorded>,
    pub is_damaged: bool,
    /// That is no damage, since a killed run may leave it so.
    pub is_cut_short: bool,
}

pub fn read(path: &Path) -> io::Result<Contents> {
    let file = File::open(path)?;
    check_version(&file)?;
    let Listing { members, has_gaps: mut is_damaged, end } = list(&file, 0)?;
    let (mut files, mut builds) = (HashMap::<String, Arc<[u8]>>::new(), Vec::<Recorded>::new());
    for (name, range) in members.into_iter().filter(|(name, _)| name != FIRST_MEMBER) {
        let mut content = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut content, range.start)?;
        let is_named_so = |build: &Recorded| {
            serde_json::to_vec(&build.step).is_ok_and(|step| name_for(&step, "builds", "json") == name)
        };
        if name == name_for(&content, "files", name.rsplit('.').next().unwrap_or_default()) {
            files.insert(name, content.into());
        } else if let Some(build) = serde_json::from_slice(&content).ok().filter(is_named_so) {
            builds.push(build);
        } else {
            is_damaged = true;
        }
    }
    builds.retain_mut(|build| {
        let found: Option<_> =
            build.names().into_iter().map(|name| Some((name.clone(), files.get(name)?.clone()))).collect();
        is_damaged |= found.is_none();
        found.map(|found| build.files = found).is_some()
    });
    Ok(Contents { builds, is_damaged, is_cut_short: end < file.metadata()?.len() })
}
