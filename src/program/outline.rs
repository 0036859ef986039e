//! What planning finds out about a module, apart from its code. The disk cache keeps it under the
//! hash of the module as the host gave it, so that a hit needs no rewrite.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::signature::Signature;
use crate::cache::{Cache, Key, KeyBuilder};
use crate::spirv::ir::RewriteError;
use crate::spirv::variables::{Route, Table};

/// The format and its version. It starts a payload, and is part of its key.
const FORMAT: &[u8] = b"spvload outline 1\n";
/// Larger initial values of variables are read from the module faster than from JSON.
const MOST_INITIAL_BYTES: usize = 64 << 10;

/// How a module is cut into programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Cut {
    Whole,
    /// One slice for each kernel.
    Slices,
    /// Parts of about equal cost. An unchanged program needs them described, since it may ask a
    /// kernel for the names and types of its arguments.
    Parts {
        are_described: bool,
    },
}

/// Kernels keep their positions through every rewrite. One that a pass adds comes last.
#[derive(Serialize, Deserialize)]
pub(super) struct Outline {
    /// It is whole if the module cannot be cut as was asked, or is too small.
    pub cut: Cut,
    /// How kernels find a table of variables, if one was asked for.
    pub route: Option<Route>,
    /// The variables that were moved into the host's memory, or why they could not be.
    pub table: Option<Result<Table, RewriteError>>,
    /// The kernels that must not be launched on this device, each with the cause.
    pub refused_kernels: HashMap<usize, String>,
    /// The kernels that are not built at all.
    pub left_out: HashMap<usize, Unsupported>,
    /// The kernels whose warp functions are computed through local memory, or why they cannot be.
    pub local_warps: HashMap<usize, Result<(), RewriteError>>,
    /// Whether kernels may run at another subgroup size than they ask for.
    pub doubts_subgroup_sizes: bool,
    /// The kernels of each part.
    pub parts: Vec<Vec<usize>>,
    pub is_rewritten: bool,
    pub quirks: Vec<String>,
    /// What linking the device library said.
    pub link_log: String,
}

/// What a kernel needs, and the device lacks.
#[derive(Serialize, Deserialize)]
pub(super) struct Unsupported {
    pub needs: Vec<String>,
    pub has_doubles: bool,
}

impl Outline {
    /// The start of every key. The caller adds all that the plan depends on.
    pub fn key() -> KeyBuilder {
        KeyBuilder::default().field(FORMAT).field(env!("SPVLOAD_REWRITER_HASH"))
    }

    /// An outline, with the signature of each of its parts.
    pub fn load(cache: &Cache, key: &Key) -> Option<(Self, Vec<Signature>)> {
        serde_json::from_slice(cache.load_outline(key)?.strip_prefix(FORMAT)?).ok()
    }

    pub fn store(&self, cache: &Cache, key: &Key, signatures: &[&Signature]) {
        let variables = self.table.iter().flatten().flat_map(|table| &table.variables);
        let runs = variables.flat_map(|variable| &variable.initial.runs);
        if runs.map(|(_, bytes)| bytes.len()).sum::<usize>() <= MOST_INITIAL_BYTES
            && let Ok(json) = serde_json::to_vec(&(self, signatures))
        {
            cache.store_outline(key, &[FORMAT, &json].concat());
        }
    }
}
