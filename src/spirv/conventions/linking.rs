//! Keeps what each of several chipStar modules says about itself from being lost in a link, where
//! the first of each name wins.

use super::helpers::{COPY, is_per_module};
use super::note_variables;
use super::notes::NO_INDIRECT_ACCESS;
use crate::spirv::ir::{Draft, Result};
use crate::spirv::{HashSet, Node, Spirv};

/// A draft of each module, ready to be linked in this order.
pub(crate) fn prepare_for_linking(modules: &[&Spirv<'_>]) -> Vec<Result<Draft>> {
    let is_marked = |module: &&Spirv<'_>| {
        marker_of(module)
            .is_some_and(|marker| module.initial_integers(marker).iter().any(|&value| value != 0))
    };
    let all_are_marked = modules.iter().all(is_marked);
    let mut taken: HashSet<&str> = HashSet::default();
    let mut drafts: Vec<Result<Draft>> = Vec::new();
    for (number, module) in modules.iter().enumerate() {
        drafts.push(Draft::new(module).map(|mut draft| {
            for name in module.kernels().iter().map(|kernel| kernel.name()) {
                if is_per_module(name) && !taken.insert(name) {
                    draft.rename_kernel(name, &format!("{name}{COPY}{number}"));
                }
            }
            // The marker speaks for all of the code, so one module without it makes it untrue.
            if !all_are_marked {
                draft.drop_variables(marker_of(module).map(|marker| marker.id));
            }
            draft
        }));
    }
    drafts
}

fn marker_of<'a>(module: &'a Spirv<'_>) -> Option<&'a Node> {
    note_variables(module).find(|note| module.name_of(note) == NO_INDIRECT_ACCESS)
}
