//! Opens files and reads streams without blocking on a FIFO or reading without end.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;

use crate::container::{self, Input};
use crate::spirv::MAX_MODULE_SIZE;

pub(super) struct RegularFile(File, u64);

#[cfg(feature = "recordings")]
impl RegularFile {
    /// Its length is the one that it has now.
    pub fn new(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self(file, length))
    }

    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Input for RegularFile {
    fn length(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }
}

pub(super) enum Opened {
    Regular(RegularFile),
    Pipe(File),
}

pub(super) fn open(path: &Path) -> io::Result<Opened> {
    // Without O_NONBLOCK, opening a FIFO that nobody writes to would never return.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let found = file.metadata()?;
    if found.is_file() {
        Ok(Opened::Regular(RegularFile(file, found.len())))
    } else if found.file_type().is_fifo() {
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::empty())?;
        Ok(Opened::Pipe(file))
    } else {
        Err(io::Error::other(if found.is_dir() { "it is a folder" } else { "it is a device, not a file" }))
    }
}

pub(super) fn read_stream(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    stream.by_ref().take(4096).read_to_end(&mut bytes)?;
    if container::is_recognised(&bytes) {
        stream.take(MAX_MODULE_SIZE).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_MODULE_SIZE {
        return Err(io::Error::other("a stream is limited to 1 GiB, so save it to a file"));
    }
    Ok(bytes)
}
