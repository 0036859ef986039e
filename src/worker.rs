//! Child processes that call the driver, so that it cannot take their parent down.
//!
//! A worker is `spvload worker`, with a socket as its standard input. A message is a list of
//! byte strings. Both ends must be the same release, so none of this is a stable interface.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process};

use crate::sync::lock;

const GREETING: &str = concat!("spvload worker ", env!("CARGO_PKG_VERSION"), ", protocol 1");
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a worker that has closed its socket gets to end, and its output to arrive.
const LAST_WORDS: Duration = Duration::from_millis(500);
const KEPT_OUTPUT: usize = 8192;

pub type Message = Vec<Vec<u8>>;

/// How a worker ended, if it did so before it answered.
#[derive(Clone, Debug)]
pub struct Death {
    /// Such as "exited with status 10".
    pub how: String,
    /// The end of what it wrote during the request.
    pub output: Vec<u8>,
}

/// A running worker. Dropping it kills it, since a driver may hang or crash at exit.
pub struct Worker {
    child: Child,
    socket: UnixStream,
    output: Arc<Mutex<VecDeque<u8>>>,
    /// Disconnects when the output has ended.
    output_ended: mpsc::Receiver<()>,
}

impl Worker {
    pub fn start(program: &Path) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (mut reader, writer) = io::pipe()?;
        let output: Arc<Mutex<VecDeque<u8>>> = Arc::default();
        let (ended, output_ended) = mpsc::channel::<()>();
        let tail = output.clone();
        thread::Builder::new().name("spvload-output".to_owned()).spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = retry(|| reader.read(&mut chunk)) {
                let mut tail = lock(&tail);
                tail.extend(&chunk[..count]);
                let excess = tail.len().saturating_sub(KEPT_OUTPUT);
                tail.drain(..excess);
            }
            drop(ended);
        })?;
        let child = Command::new(program)
            .arg("worker")
            .stdin(OwnedFd::from(theirs))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let worker = Self { child, socket, output, output_ended };
        worker.socket.set_read_timeout(Some(START_TIMEOUT))?;
        match receive(&worker.socket).as_deref() {
            Ok([greeting]) if greeting == GREETING.as_bytes() => Ok(worker),
            Ok([other]) => {
                Err(io::Error::other(format!("it is {}, not {GREETING}", String::from_utf8_lossy(other))))
            }
            _ => Err(io::Error::other(format!("it does not answer as {GREETING}"))),
        }
    }

    /// After an error the worker is dead.
    pub fn call(&mut self, request: &[&[u8]], timeout: Option<Duration>) -> Result<Message, Death> {
        lock(&self.output).clear();
        let exchange = || {
            self.socket.set_write_timeout(timeout)?;
            self.socket.set_read_timeout(timeout)?;
            send(&self.socket, request)?;
            receive(&self.socket)
        };
        exchange().map_err(|error| {
            let how = match timeout
                .filter(|_| matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut))
            {
                Some(limit) => format!("timed out after {} s", limit.as_secs_f64()),
                None => self.await_exit().map_or_else(|| "stopped answering".to_owned(), describe),
            };
            let _ = self.child.kill();
            let _ = self.output_ended.recv_timeout(LAST_WORDS);
            Death { how, output: lock(&self.output).drain(..).collect() }
        })
    }

    /// Whether it still runs. One may be killed while it is idle.
    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn await_exit(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + LAST_WORDS * 10;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
                other => return other.ok().flatten(),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn describe(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("exited with status {}", status.code().unwrap_or(-1));
    };
    let name = match signal {
        libc::SIGSEGV => " (SIGSEGV)",
        libc::SIGABRT => " (SIGABRT)",
        libc::SIGBUS => " (SIGBUS)",
        libc::SIGILL => " (SIGILL)",
        libc::SIGFPE => " (SIGFPE)",
        libc::SIGKILL => " (SIGKILL, perhaps for want of memory)",
        _ => "",
    };
    format!("crashed with signal {signal}{name}")
}

/// The worker's side. It answers requests until its parent goes away, and then ends at once, even
/// in the middle of a build.
pub fn serve(mut answer: impl FnMut(Message) -> Message) -> io::Result<()> {
    // A driver's own children must not inherit the socket, or they would hide our death.
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    send(&socket, &[GREETING.as_bytes()])?;
    let (requests, received) = mpsc::channel::<Message>();
    let incoming = socket.try_clone()?;
    thread::Builder::new().spawn(move || {
        while receive(&incoming).is_ok_and(|request| requests.send(request).is_ok()) {}
        let _ = kill_process(getpid(), Signal::KILL);
    })?;
    received.into_iter().try_for_each(|request| send(&socket, &answer(request)))
}

fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            other => return other,
        }
    }
}

fn send(socket: &UnixStream, message: &[impl AsRef<[u8]>]) -> io::Result<()> {
    // A C host does not ignore SIGPIPE, so a plain write to a dead worker would kill it.
    let write = |mut bytes: &[u8]| -> io::Result<()> {
        while !bytes.is_empty() {
            bytes =
                &bytes[retry(|| Ok(rustix::net::send(socket, bytes, rustix::net::SendFlags::NOSIGNAL)?))?..];
        }
        Ok(())
    };
    write(&(message.len() as u64).to_le_bytes())?;
    message.iter().map(AsRef::as_ref).try_for_each(|field| {
        write(&(field.len() as u64).to_le_bytes())?;
        write(field)
    })
}

fn receive(socket: &UnixStream) -> io::Result<Message> {
    let number = || -> io::Result<u64> {
        let mut bytes = [0; 8];
        { socket }.read_exact(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    };
    let mut message = Message::new();
    for _ in 0..number()? {
        let (length, mut field) = (number()?, Vec::new());
        if (socket.take(length).read_to_end(&mut field)? as u64) < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        message.push(field);
    }
    Ok(message)
}
