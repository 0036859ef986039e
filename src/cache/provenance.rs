//! What an entry is, for people. It is kept in the entry's label.
#![allow(missing_docs)]

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::CacheEntry;

const VERSION: u32 = 1;
const FIRST_KERNELS: usize = 3;
/// In bytes. With these, all of it fits the longest label.
const LONGEST_TITLE: usize = 400;
const LONGEST_NAME: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Provenance {
    #[serde(skip)]
    title: String,
    version: u32,
    /// The program that made the entry.
    pub program: String,
    pub device: String,
    /// Only the first few.
    pub kernels: Vec<String>,
    pub kernel_count: usize,
}

fn cut(text: &str, length: usize) -> String {
    text.char_indices().take_while(|&(at, _)| at < length).map(|(_, letter)| letter).collect()
}

impl Provenance {
    pub(crate) fn new(title: &str, device: &str, kernels: Vec<String>) -> Self {
        Self {
            title: cut(title, LONGEST_TITLE),
            version: VERSION,
            program: cut(&Self::name_of_process(), LONGEST_NAME),
            device: cut(device, LONGEST_NAME),
            kernels: kernels.iter().take(FIRST_KERNELS).map(|name| cut(name, LONGEST_NAME)).collect(),
            kernel_count: kernels.len(),
        }
    }

    /// The program's file name, and for Python the script's too. Other arguments may be secret.
    pub fn name_of_process() -> String {
        let words = std::env::args_os()
            .take(2)
            .enumerate()
            .filter(|(at, word)| *at == 0 || word.as_encoded_bytes().ends_with(b".py"));
        let names =
            words.filter_map(|(_, word)| Some(Path::new(&word).file_name()?.to_string_lossy().into_owned()));
        names.collect::<Vec<String>>().join(" ")
    }

    pub(crate) fn encode(&self) -> String {
        format!("{}\0{}", self.title, serde_json::to_string(self).unwrap_or_default())
    }

    /// An entry of an earlier release has only a title.
    pub fn of(entry: &CacheEntry) -> Option<Self> {
        let found: Self = serde_json::from_str(entry.whole_label()?.rsplit_once('\0')?.1).ok()?;
        Some(found).filter(|found| found.version == VERSION)
    }
}
