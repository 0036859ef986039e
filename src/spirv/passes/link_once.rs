//! Makes `LinkOnceODR` definitions internal, which they can be once linking is over.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "link-once",
    reason: "they may refuse the extension that inline functions and templates use",
    rewrite: "make LinkOnceODR definitions internal",
    concerns: |module| module.has_extension("SPV_KHR_linkonce_odr"),
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    work.draft.drop_linkage(|_, kind| kind == Some(LinkageType::LinkOnceODR));
    work.draft.drop_extension("SPV_KHR_linkonce_odr");
    Ok(true)
}
