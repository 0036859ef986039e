//! A recording on disk: a tar archive that is only ever appended to. Each member is named by the
//! hash of its content, so a repeat is stored once, and damage is found.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::build::{Recorded, name_for};
use crate::container::{self, Input};
use crate::program::file::RegularFile;

const BLOCK: u64 = 512;
const FIRST_MEMBER: &str = "spvload-recording";
/// That member holds these two.
const FORMAT: &str = "spvload recording ";
const VERSION: &str = "1\n";
const LARGEST_MEMBER: u64 = 1 << 30;

#[derive(Default)]
struct Listing {
    members: Vec<(String, Range<u64>)>,
    /// Where the next member goes. Beyond it is at most an end marker, or what a killed writer left.
    end: u64,
    has_gaps: bool,
    is_cut_short: bool,
}

/// After a damaged header, it goes on at the next block that is a sound one.
fn list(input: &dyn Input, start: u64) -> io::Result<Listing> {
    let mut listing = Listing { end: start, ..Listing::default() };
    let (mut next, mut block) = (start, [0; BLOCK as usize]);
    while next + BLOCK <= input.length() {
        input.read_at(next, &mut block)?;
        let (header, content) = (tar::Header::from_byte_slice(&block), next + BLOCK);
        let mut resealed = header.clone();
        resealed.set_cksum();
        let is_sound =
            |&length: &u64| length <= LARGEST_MEMBER && header.cksum().ok() == resealed.cksum().ok();
        let Some(length) = header.entry_size().ok().filter(is_sound) else {
            listing.has_gaps |= block.iter().any(|&byte| byte != 0);
            next = content;
            continue;
        };
        listing.has_gaps |= next != listing.end;
        if content + length > input.length() {
            break;
        }
        // `tar` adds members for the folders, if a recording is packed again.
        if header.entry_type().is_file() {
            let name = String::from_utf8_lossy(&header.path_bytes()).into_owned();
            listing.members.push((name, content..content + length));
        }
        next = content + length.next_multiple_of(BLOCK);
        listing.end = next;
    }
    listing.is_cut_short = next != input.length();
    Ok(listing)
}

fn content_of(input: &dyn Input, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut content = vec![0; (range.end - range.start) as usize];
    input.read_at(range.start, &mut content)?;
    Ok(content)
}

fn add_member(archive: &mut Vec<u8>, name: &str, content: &[u8]) -> io::Result<()> {
    if content.len() as u64 > LARGEST_MEMBER {
        return Err(io::Error::other("one of the build's files is over the limit of 1 GiB"));
    }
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

fn name_of(build: &Recorded) -> io::Result<String> {
    Ok(name_for(&serde_json::to_vec(&build.step)?, "builds", "json"))
}

pub fn is_recording(path: &Path) -> bool {
    let mut head: Vec<u8> = Vec::new();
    let is_read = path.is_file()
        && File::open(path).and_then(|file| file.take(2 * BLOCK).read_to_end(&mut head)).is_ok();
    is_read && container::is_recording(&head)
}

/// Fails for another kind of file, or another version. Otherwise it gives whether the version's line is whole.
fn check_version(input: &dyn Input) -> io::Result<bool> {
    let head = content_of(input, &(0..input.length().min(2 * BLOCK)))?;
    let version = head.get(BLOCK as usize..).and_then(|line| line.strip_prefix(FORMAT.as_bytes()));
    let is_ours = version.is_some_and(|version| version.starts_with(VERSION.as_bytes()));
    let is_another = !is_ours && version.and_then(<[u8]>::first).is_some_and(u8::is_ascii_digit);
    if is_another || !container::is_recording(&head) {
        let message = "it is no recording that this release of spvload can use";
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(is_ours)
}

/// Adds to a recording, which other processes may be adding to as well.
#[derive(Default)]
pub struct Writer {
    members: HashMap<String, Range<u64>>,
    /// How far the file has been listed.
    end: u64,
}

impl Writer {
    /// Makes the recording if the file is absent or empty. It fails if the file is something else,
    /// or is damaged, since new builds could then count on a damaged member.
    pub fn prepare(path: &Path) -> io::Result<()> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        let file = RegularFile::new(file)?;
        if file.length() == 0 {
            let mut archive: Vec<u8> = Vec::new();
            add_member(&mut archive, FIRST_MEMBER, format!("{FORMAT}{VERSION}").as_bytes())?;
            return file.file().write_all_at(&archive, 0);
        }
        if Contents::of(&file)?.is_damaged {
            return Err(io::Error::other(
                "the recording in it is damaged; delete it, or record to another file",
            ));
        }
        Ok(())
    }

    /// The file is opened each time, since a host may close any descriptor.
    pub fn add(&mut self, path: &Path, mut build: Recorded) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(path)?;
        file.lock()?;
        let file = RegularFile::new(file)?;
        let listing = list(&file, self.end)?;
        self.members.extend(listing.members);
        self.end = listing.end;

        let name = name_of(&build)?;
        if let Some(range) = self.members.get(&name) {
            let earlier: Recorded = serde_json::from_slice(&content_of(&file, range)?)?;
            if !build.tells_more_than(&earlier) {
                return Ok(());
            }
            (build.seconds, build.whole) = (build.seconds.max(earlier.seconds), build.whole || earlier.whole);
        }
        // The files come first, so that a build is never there without them.
        let mut archive: Vec<u8> = Vec::new();
        for (name, content) in build.files.iter().filter(|(name, _)| !self.members.contains_key(*name)) {
            add_member(&mut archive, name, content)?;
        }
        add_member(&mut archive, &name, &serde_json::to_vec(&build)?)?;
        file.file().set_len(self.end)?;
        file.file().write_all_at(&archive, self.end)
    }
}

pub struct Contents {
    /// The sound ones, in the order of their recording.
    pub builds: Vec<Recorded>,
    pub is_damaged: bool,
    /// That is no damage, since a killed run may leave it so.
    pub is_cut_short: bool,
}

impl Contents {
    pub fn of_file(path: &Path) -> io::Result<Self> {
        Self::of(&RegularFile::new(File::open(path)?)?)
    }

    pub fn of_bytes(bytes: &[u8]) -> io::Result<Self> {
        Self::of(&bytes)
    }

    fn of(input: &dyn Input) -> io::Result<Self> {
        let has_version = check_version(input)?;
        let Listing { members, has_gaps, mut is_cut_short, .. } = list(input, 0)?;
        let mut is_damaged = has_gaps || !has_version;
        let (mut files, mut builds) = (HashMap::<&str, Arc<[u8]>>::new(), Vec::<Recorded>::new());
        let mut positions: HashMap<&str, usize> = HashMap::new();
        for (name, range) in members.iter().filter(|(name, _)| name != FIRST_MEMBER) {
            let content = content_of(input, range)?;
            let is_named_so = |build: &Recorded| name_of(build).is_ok_and(|found| found == *name);
            if *name == name_for(&content, "files", name.rsplit('.').next().unwrap_or_default()) {
                files.insert(name, content.into());
            } else if let Some(build) = serde_json::from_slice(&content).ok().filter(is_named_so) {
                // As in any tar archive, a later member of the same name replaces the earlier one.
                let position = *positions.entry(name).or_insert(builds.len());
                match builds.get_mut(position) {
                    Some(earlier) => *earlier = build,
                    None => builds.push(build),
                }
            } else {
                is_damaged = true;
            }
        }
        builds.retain_mut(|build| {
            let with_content = |name: &String| Some((name.clone(), files.get(name.as_str())?.clone()));
            let found: Option<_> = build.names().into_iter().map(with_content).collect();
            is_damaged |= found.is_none();
            found.map(|found| build.files = found).is_some()
        });
        // A file at the end that no build needs was to be followed by one.
        let is_unused = |name: &String| builds.iter().all(|build| !build.files.contains_key(name));
        is_cut_short |=
            members.last().is_some_and(|(name, _)| files.contains_key(name.as_str()) && is_unused(name));
        Ok(Self { builds, is_damaged, is_cut_short })
    }
}
