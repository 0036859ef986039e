//! Reading and writing entries.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use super::entry::{self, HEADER_SIZE, Header, Unusable};
use super::folder::{self, TEMPORARY_SUFFIX};
use super::{Cache, Key};

/// What may be stored. Its one implementer holds the type that only verification makes.
pub(crate) trait Storable {
    /// Called only once there is a file to write it to, since it can be slow.
    fn payload(&self) -> Option<Vec<u8>>;
}

impl Cache {
    /// The payload stored for `key`, checked to the last byte. A damaged entry is removed.
    pub(crate) fn load(&self, key: &Key) -> Option<Vec<u8>> {
        let file = self.open_entry(key)?;
        match read_entry(&file, key) {
            Ok(Ok(payload)) => {
                // Eviction goes by this time. A read-only cache does not need it.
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
        self.is_readable().then(|| folder::open(&self.entry_path(key), File::options().read(true)).ok())?
    }

    pub(crate) fn remove(&self, key: &Key) {
        let _ = fs::remove_file(self.entry_path(key));
    }

    /// Stores `item` unless there is an entry already, and says whether there is one now.
    pub(crate) fn store(&self, key: &Key, label: &str, item: &dyn Storable) -> bool {
        match self.open_entry(key).map(|file| read_entry(&file, key)) {
            Some(Ok(Ok(_))) => return true,
            Some(Ok(Err(Unusable::OtherVersion))) => return false,
            _ => {}
        }
        self.limit > 0
            && self.is_prepared()
            && self.write(key, label, item).unwrap_or_else(|error| {
                self.warn(format_args!("cannot be written, so new programs are not kept: {}", error.kind()));
                false
            })
    }

    /// There is no fsync: an entry torn by a power cut fails its checksum.
    fn write(&self, key: &Key, label: &str, item: &dyn Storable) -> io::Result<bool> {
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}.", key.hex()))
            .suffix(TEMPORARY_SUFFIX)
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(&self.folder)?;
        // The lock tells upkeep that the writer lives. The first write finds a full disk early.
        let _ = file.as_file().try_lock();
        std::os::unix::fs::FileExt::write_all_at(file.as_file(), &[0; HEADER_SIZE], 0)?;
        let Some(payload) = item.payload() else { return Ok(false) };
        let head = entry::encode_head(key, label, &payload);
        let size = (head.len() + payload.len()) as u64;
        if size > self.limit {
            self.warn(format_args!(
                "has a limit below the size of one program ({size} bytes); raise SPVLOAD_CACHE_SIZE"
            ));
            return Ok(false);
        }
        file.write_all(&head)?;
        file.write_all(&payload)?;
        // Counted first, so that a writer that dies here makes the count too high, not too low.
        let upkeep_due = self.count(size);
        file.persist(self.entry_path(key))?;
        if upkeep_due && let Err(error) = self.make_room() {
            log::debug!("cache upkeep failed: {error}");
        }
        Ok(true)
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
