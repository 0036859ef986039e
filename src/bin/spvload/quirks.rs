//! `spvload quirks`.

use serde_json::json;
use spvload::Quirk;

use crate::Status;
use crate::output::{Output, SCHEMA, STRONG};

pub fn run(json: bool, out: &mut Output) -> Status {
    if json {
        let row = |quirk: &Quirk| json!({ "name": quirk.name(), "drivers": quirk.drivers(), "reason": quirk.reason(), "rewrite": quirk.rewrite() });
        out.json(&json!({ "schema": SCHEMA, "quirks": Quirk::all().iter().map(row).collect::<Vec<_>>() }));
    }
    for quirk in Quirk::all().iter().filter(|_| !json) {
        out.line(format_args!("{STRONG}{}{STRONG:#}", quirk.name()));
        out.line(format_args!(
            "  drivers: {}\n  reason:  {}\n  rewrite: {}",
            quirk.drivers(),
            quirk.reason(),
            quirk.rewrite()
        ));
    }
    Status::Passed
}
