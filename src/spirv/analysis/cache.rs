//! A draft together with the analyses that several passes share.

use std::cell::OnceCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::calls::Calls;
use super::types::Types;
use super::uses::Uses;
use crate::spirv::ir::Draft;

/// Each analysis is computed when it is first asked for, and forgotten when the draft is borrowed
/// for editing. A pass that holds on to one keeps a picture of the draft from before its edits.
pub struct Analysed {
    draft: Draft,
    cache: Cache,
}

#[derive(Default)]
struct Cache {
    types: OnceCell<Rc<Types>>,
    uses: OnceCell<Rc<Uses>>,
    calls: OnceCell<Rc<Calls>>,
}

impl Analysed {
    pub fn new(draft: Draft) -> Self {
        Self { draft, cache: Cache::default() }
    }

    pub fn into_draft(self) -> Draft {
        self.draft
    }

    pub fn types(&self) -> Rc<Types> {
        self.cache.types.get_or_init(|| Rc::new(Types::of(self))).clone()
    }

    pub fn uses(&self) -> Rc<Uses> {
        self.cache.uses.get_or_init(|| Rc::new(Uses::of(self))).clone()
    }

    pub fn calls(&self) -> Rc<Calls> {
        self.cache.calls.get_or_init(|| Rc::new(Calls::of(self))).clone()
    }
}

impl Deref for Analysed {
    type Target = Draft;

    fn deref(&self) -> &Draft {
        &self.draft
    }
}

impl DerefMut for Analysed {
    fn deref_mut(&mut self) -> &mut Draft {
        self.cache = Cache::default();
        &mut self.draft
    }
}
