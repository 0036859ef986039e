//! Reading and writing entries.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::time::SystemTime;

use super::entry::{self, HEADER_SIZE, Header, Unusable};
use super::folder::{self, TEMPORARY_SUFFIX, file_size_limit};
use super::{Cache, Key};

/// An entry that is about to be written. Dropping it leaves nothing behind.
pub(crate) struct NewEntry<'a> {
    cache: &'a Cache,
    key: Key,
    file: tempfile::NamedTempFile,
}

impl Cache {
    /// The payload stored for `key`, checked to the last byte. A damaged entry is removed.
    pub(crate) fn load(&self, key: &Key) -> Option<Vec<u8>> {
        let file = self.open_entry(key)?;
        match read_entry(&file, key) {
            Ok(Ok(payload)) => {
                // Eviction removes the entries with the oldest times first. The call fails in a
                // read-only cache, where nothing is evicted.
                let _ = file.set_modified(SystemTime::now());
                return Some(payload);
            }
            Ok(Err(Unusable::Damaged)) => self.remove(key),
            Ok(Err(Unusable::OtherVersion)) | Err(_) => {}
        }
        log::debug!("the cache entry {} is not usable", key.hex());
        None
    }

    fn open_entry(&self, key: &Key) -> Option<File> {
        if !self.is_readable() {
            return None;
        }
        let opened = folder::open(&self.entry_path(key), File::options().read(true));
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            self.warn("cannot be read by this user; to share it, its owner can run chmod -R a+rX on it");
        }
        opened.ok()
    }

    pub(crate) fn remove(&self, key: &Key) {
        let _ = fs::remove_file(self.entry_path(key));
    }

    /// Starts an entry, unless there is one already or none can be written. Getting a binary from a
    /// driver can be slow, so callers do that only if this succeeds.
    pub(crate) fn new_entry(&self, key: &Key) -> Option<NewEntry<'_>> {
        let existing = self.open_entry(key).map(|file| read_entry(&file, key));
        if matches!(existing, Some(Ok(Ok(_) | Err(Unusable::OtherVersion)))) {
            return None;
        }
        if self.limit == 0 || !self.is_prepared() || self.is_barred(key) {
            return None;
        }
        match self.temporary_file(key) {
            Ok(file) => Some(NewEntry { cache: self, key: *key, file }),
            Err(error) => {
                self.warn_unwritable(&error);
                None
            }
        }
    }

    fn temporary_file(&self, key: &Key) -> io::Result<tempfile::NamedTempFile> {
        let file = tempfile::Builder::new()
            .prefix(&format!("{}.", key.hex()))
            .suffix(TEMPORARY_SUFFIX)
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(&self.folder)?;
        // The lock tells a clean-up that the writer is alive. Writing now detects a full disk
        // before the caller fetches the payload.
        let _ = file.as_file().try_lock();
        file.as_file().write_all_at(&[0; HEADER_SIZE], 0)?;
        Ok(file)
    }

    fn warn_unwritable(&self, error: &io::Error) {
        self.warn(format_args!("cannot be written, so new programs are not kept: {}", error.kind()));
    }
}

impl NewEntry<'_> {
    /// Writes the entry, or logs why it cannot and gives false. `label` is for `spvload cache list`.
    pub(crate) fn finish(self, label: &str, payload: &[u8]) -> bool {
        let cache = self.cache;
        let head = entry::encode_head(&self.key, label, payload);
        let size = (head.len() + payload.len()) as u64;
        if size > cache.limit {
            cache.warn(format_args!(
                "has a limit below the size of one program ({size} bytes); raise SPVLOAD_CACHE_SIZE"
            ));
        } else if size > file_size_limit() {
            cache.warn(format_args!(
                "does not get a program of {size} bytes, because the process may not write so large a file (ulimit -f)"
            ));
        } else if let Err(error) = self.write(&head, payload) {
            cache.warn_unwritable(&error);
        } else {
            return true;
        }
        false
    }

    /// This does not call `fsync`, because an entry that a power cut has torn fails its checksum.
    fn write(mut self, head: &[u8], payload: &[u8]) -> io::Result<()> {
        self.file.write_all(head)?;
        self.file.write_all(payload)?;
        // The size is counted before the entry appears, so a writer that dies here leaves the count
        // too high and not too low.
        let upkeep_due = self.cache.count((head.len() + payload.len()) as u64);
        self.file.persist(self.cache.entry_path(&self.key))?;
        if upkeep_due && let Err(error) = self.cache.make_room() {
            log::debug!("cache upkeep failed: {error}");
        }
        Ok(())
    }
}

/// Reads rather than maps, because a mapped file that shrinks kills the process.
fn read_entry(file: &File, key: &Key) -> io::Result<Result<Vec<u8>, Unusable>> {
    let size = file.metadata()?.len();
    let mut bytes: Vec<u8> = Vec::with_capacity(HEADER_SIZE);
    file.take(HEADER_SIZE as u64).read_to_end(&mut bytes)?;
    match Header::parse(&bytes) {
        Ok(header) if header.fits(key, size) => {}
        other => return Ok(Err(other.err().unwrap_or(Unusable::Damaged))),
    }
    bytes.try_reserve_exact(size as usize).map_err(io::Error::other)?;
    file.take(size).read_to_end(&mut bytes)?;
    Ok(entry::decode(key, &bytes).map(<[u8]>::len).map(|length| {
        bytes.drain(..bytes.len() - length);
        bytes
    }))
}
