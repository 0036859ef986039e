//! Host memory that the program has passed to `hipHostRegister`. Nothing is pinned, because a
//! device with system SVM can reach it anyway, and any other device only copies it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Failure, Result, Status, lock};

#[derive(Clone, Copy)]
pub struct Range {
    pub start: usize,
    pub size: usize,
    pub device: usize,
    pub flags: u32,
}

#[derive(Default)]
pub struct Registered(Mutex<BTreeMap<usize, Range>>);

impl Registered {
    pub fn add(&self, range: Range) -> Result<()> {
        let mut ranges = lock(&self.0);
        let last_before_end = ranges.range(..range.start + range.size).next_back();
        if last_before_end.is_some_and(|(start, known)| start + known.size > range.start) {
            return Err(Failure::new(Status::HostMemoryAlreadyRegistered, "it overlaps registered memory"));
        }
        ranges.insert(range.start, range);
        Ok(())
    }

    pub fn remove(&self, start: usize) -> Result<()> {
        let missing =
            || Failure::new(Status::HostMemoryNotRegistered, format_args!("{start:#x} is not registered"));
        lock(&self.0).remove(&start).map(drop).ok_or_else(missing)
    }

    pub fn holding(&self, pointer: usize) -> Option<Range> {
        let found = lock(&self.0).range(..=pointer).next_back().map(|(_, range)| *range);
        found.filter(|range| pointer - range.start < range.size)
    }

    pub(super) fn forget(&self, device: usize) {
        lock(&self.0).retain(|_, range| range.device != device);
    }
}
