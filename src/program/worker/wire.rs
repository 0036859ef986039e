//! What goes over a worker's socket. Both ends are the same release, so none of it is stable.
//!
//! A message is a count and then that many byte strings, each after its length. The first string
//! is JSON, and the others are modules, binaries and logs.

use std::ffi::CString;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::io::retry_on_intr;
use rustix::net::SendFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::program::recording::Recorded;

pub(super) const GREETING: &str = concat!("spvload worker ", env!("CARGO_PKG_VERSION"), ", protocol 6");

/// All that a worker can be asked to do. A request's head is its [`Flags`] and one of these.
#[derive(Serialize, Deserialize)]
pub enum Job {
    Build(BuildJob),
    Devices {
        selectors: Vec<String>,
    },
    UnloadableDrivers,
    /// The file of the OpenCL library.
    Library,
    SelfTest {
        device: usize,
    },
    Profile {
        device: usize,
    },
    /// The module and then its libraries follow.
    Verify {
        device: usize,
        names: Vec<String>,
        optional_kernels: bool,
        verbose: bool,
    },
    /// The build's files follow, in the order of its [`names`](Recorded::names).
    Replay {
        device: usize,
        build: Recorded,
        scratch: PathBuf,
        verbose: bool,
    },
}

/// The SPIR-V follows it.
#[derive(Serialize, Deserialize)]
pub struct BuildJob {
    /// The hash of the device's description.
    pub(super) device: [u8; 32],
    pub(super) options: CString,
    pub(super) with_answers: bool,
    /// Whether the host must survive a driver that crashes on its own binary.
    pub(super) tries_binary: bool,
}

/// The command's flags that change how a worker's loader is made.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Flags {
    pub no_cache: bool,
    pub per_kernel: bool,
    pub quirks: Option<String>,
    pub options: Option<String>,
    pub jobs: Option<NonZeroUsize>,
}

/// The head of every answer.
#[derive(Serialize, Deserialize)]
pub struct Reply<T> {
    pub outcome: T,
    /// What the worker logged meanwhile, each record with its level.
    pub log: Vec<(usize, String)>,
}

pub(super) fn send(socket: &UnixStream, head: &impl Serialize, blobs: &[&[u8]]) -> io::Result<()> {
    send_strings(socket, &[&[serde_json::to_vec(head)?.as_slice()], blobs].concat())
}

pub(super) fn send_strings(socket: &UnixStream, strings: &[&[u8]]) -> io::Result<()> {
    // A C host does not ignore SIGPIPE, so a plain write to a dead worker would kill it.
    let write = |mut bytes: &[u8]| -> io::Result<()> {
        while !bytes.is_empty() {
            let sent = retry_on_intr(|| rustix::net::send(socket, bytes, SendFlags::NOSIGNAL))?;
            bytes = &bytes[sent..];
        }
        Ok(())
    };
    write(&(strings.len() as u64).to_le_bytes())?;
    for string in strings {
        write(&(string.len() as u64).to_le_bytes())?;
        write(string)?;
    }
    Ok(())
}

pub(super) fn receive_strings(from: &mut impl Read) -> io::Result<Vec<Vec<u8>>> {
    fn number(from: &mut impl Read) -> io::Result<u64> {
        let mut bytes = [0; 8];
        from.read_exact(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }
    let mut strings: Vec<Vec<u8>> = Vec::new();
    for _ in 0..number(from)? {
        let (length, mut string) = (number(from)?, Vec::new());
        from.take(length).read_to_end(&mut string)?;
        if (string.len() as u64) < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        strings.push(string);
    }
    Ok(strings)
}

/// Splits a message into its head and its other strings.
pub(super) fn decode<T: DeserializeOwned>(mut strings: Vec<Vec<u8>>) -> io::Result<(T, Vec<Vec<u8>>)> {
    let blobs = strings.split_off(strings.len().min(1));
    Ok((serde_json::from_slice(&strings.concat())?, blobs))
}

/// It may come before an answer, and is told from one by its empty first string.
pub(super) fn send_progress(socket: &UnixStream, done: usize, count: usize) -> io::Result<()> {
    send_strings(socket, &[b"", &serde_json::to_vec(&(done, count))?])
}

pub(super) fn as_progress(message: &[Vec<u8>]) -> Option<(usize, usize)> {
    match message {
        [head, numbers] if head.is_empty() => serde_json::from_slice(numbers).ok(),
        _ => None,
    }
}
