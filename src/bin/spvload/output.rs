//! Standard output and standard error: colour, JSON, logs, and pipes that close.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use serde::Serialize;
pub use spvload::unstable::text::count;
use spvload::unstable::text::escape;

use crate::Status;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTICE: Style = AnsiColor::Yellow.on_default().bold();
pub const STRONG: Style = Style::new().bold();

/// The version of every JSON document. Fields may be added without changing it.
pub const SCHEMA: u32 = 1;

/// Lists are wrapped to this many columns, since pagers and log viewers cut long lines off.
const LIST_WIDTH: usize = 80;

pub struct Output {
    stdout: BufWriter<AutoStream<io::Stdout>>,
    outcome: io::Result<()>,
}

impl Output {
    pub fn new() -> Self {
        Self { stdout: BufWriter::new(anstream::stdout()), outcome: Ok(()) }
    }

    /// Writes a line. After one write has failed, later lines are dropped, and `finish` reports it.
    pub fn line(&mut self, text: impl Display) {
        if self.outcome.is_ok() {
            self.outcome = writeln!(self.stdout, "{text}");
        }
    }

    /// Writes an indented `label: a, b, c`, on as many lines as it needs. No item is split.
    pub fn list(&mut self, label: &str, items: &[String]) {
        let mut line = format!("  {label}:");
        let indent = line.len();
        for (index, item) in items.iter().enumerate() {
            let piece = format!(" {item}{}", if index + 1 < items.len() { "," } else { "" });
            if index > 0 && line.len() + piece.len() > LIST_WIDTH {
                self.line(std::mem::replace(&mut line, " ".repeat(indent)));
            }
            line.push_str(&piece);
        }
        self.line(line);
    }

    pub fn json(&mut self, document: &impl Serialize) {
        let text = serde_json::to_string_pretty(document).unwrap_or_default();
        // JSON itself lets the C1 and direction controls through, which a terminal would obey.
        let mut safe = String::with_capacity(text.len());
        for c in text.chars() {
            if c < '\x7f' || escape(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
                safe.push(c);
            } else {
                safe.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
        }
        self.line(safe);
    }

    /// Rows in aligned columns. The first is the heading.
    pub fn table(&mut self, rows: &[Vec<(String, Style)>]) {
        let width = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|(text, _)| text.chars().count()).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
        for row in rows {
            let cells = row.iter().zip(&widths).map(|((text, style), width)| {
                format!("{style}{text}{style:#}{}", " ".repeat(width - text.chars().count()))
            });
            self.line(cells.collect::<Vec<String>>().join("  ").trim_end());
        }
    }

    /// Flushes the output. A closed pipe, as after `| head`, is not an error, but a full disk is.
    pub fn finish(mut self) -> Status {
        match self.outcome.and_then(|()| self.stdout.flush()) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                error(&format!("cannot write to standard output: {cause}"));
                Status::BadInput
            }
            _ => Status::Passed,
        }
    }
}

pub fn heading(names: &[&str]) -> Vec<(String, Style)> {
    names.iter().map(|name| (escape(name).into_owned(), STRONG)).collect()
}

pub fn plain(text: impl Display) -> (String, Style) {
    (escape(&text.to_string()).into_owned(), Style::new())
}

/// An error's explanation on one line.
pub fn summary_of(error: &spvload::Error) -> String {
    error.explanation(false).iter().map(|line| line.trim()).collect::<Vec<&str>>().join("; ")
}

pub fn error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {}", escape(message));
}

/// Writes to standard error, for when standard output belongs to the program under `run`.
pub fn note(message: &str) {
    let _ = writeln!(anstream::stderr(), "spvload: {message}");
}

/// In a worker process, log records are collected here and sent back with the answer. A worker's
/// own output is not shown, because the driver writes to it too.
pub static WORKER_LOG: std::sync::Mutex<Option<Vec<(usize, String)>>> = std::sync::Mutex::new(None);

pub fn start_logging() -> spvload::Result<()> {
    struct Logger;
    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            if let Ok(Some(records)) = WORKER_LOG.lock().as_deref_mut() {
                return records.push((record.level() as usize, record.args().to_string()));
            }
            let level = if record.level() == log::Level::Warn {
                "warning".to_owned()
            } else {
                record.level().as_str().to_lowercase()
            };
            let _ = writeln!(anstream::stderr(), "{NOTICE}{level}{NOTICE:#}: {}", record.args());
        }

        fn flush(&self) {}
    }
    let _ = log::set_logger(&Logger);
    log::set_max_level(spvload::unstable::log_level()?.unwrap_or(log::LevelFilter::Warn));
    Ok(())
}
