//! The memory that an entry is read into.
//!
//! Most of the time that a large read takes goes into the page faults of its fresh memory. With
//! huge pages, where the system offers them, the read takes about a third as long.

use std::io;
use std::ops::{Deref, DerefMut, Range};

use memmap2::{Advice, MmapMut};

const HUGE_PAGE: usize = 2 << 20;
/// For fewer bytes, clearing a huge page costs as much as the faults that it saves.
const WORTH_HUGE_PAGES: usize = HUGE_PAGE / 4;

pub(super) enum Buffer {
    Heap(Vec<u8>),
    /// The range starts at a huge page.
    Pages(MmapMut, Range<usize>),
}

impl Buffer {
    pub fn zeroed(size: usize) -> io::Result<Self> {
        if size < WORTH_HUGE_PAGES {
            return Ok(Self::Heap(vec![0; size]));
        }
        // There is room to move the start to a huge page, and to fill up the last one.
        let pages = MmapMut::map_anon(size.saturating_add(2 * HUGE_PAGE))?;
        let _ = pages.advise(Advice::HugePage);
        let start = pages.as_ptr().addr().next_multiple_of(HUGE_PAGE) - pages.as_ptr().addr();
        Ok(Self::Pages(pages, start..start + size))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pages(pages, range) => &pages[range.clone()],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pages(pages, range) => &mut pages[range.clone()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_size_that_was_asked_for() {
        for size in [0, WORTH_HUGE_PAGES - 1, WORTH_HUGE_PAGES, HUGE_PAGE, HUGE_PAGE + 1] {
            let mut buffer = Buffer::zeroed(size).unwrap();
            buffer.fill(7);
            assert!(*buffer == *vec![7; size], "{size} bytes");
        }
    }

    #[test]
    fn a_size_that_cannot_be_had_is_an_error() {
        assert!(Buffer::zeroed(usize::MAX).is_err());
    }
}
