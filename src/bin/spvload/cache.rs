//! `spvload cache`.

use std::io;
use std::time::UNIX_EPOCH;

use indicatif::{BinaryBytes, HumanDuration};
use serde_json::{Value, json};
use spvload::unstable::cache::Provenance;
use spvload::unstable::text::{display_name, escape};
use spvload::{Cache, CacheEntry, Loader};

use crate::args::CacheAction;
use crate::output::{Output, SCHEMA, heading, plain};
use crate::{Fatal, Status};

pub fn run(action: CacheAction, json: bool, out: &mut Output) -> Result<Status, Fatal> {
    let loader = Loader::new()?;
    let cache = loader.cache().ok_or_else(|| {
        Fatal(Status::BadInput, "the cache is off; set SPVLOAD_CACHE_DIR to a folder".to_owned())
    })?;
    let folder = cache.folder().to_string_lossy();
    let mut document = act(action, cache, (!json).then_some(out)).map_err(|cause| {
        Fatal(Status::BadInput, format!("the cache at {folder} cannot be read or changed: {cause}"))
    })?;
    if json {
        document["schema"] = json!(SCHEMA);
        document["dir"] = json!(folder);
        out.json(&document);
    }
    Ok(Status::Passed)
}

/// Returns the JSON fields, and writes the text form if there is an output for it.
fn act(action: CacheAction, cache: &Cache, out: Option<&mut Output>) -> io::Result<Value> {
    let (fields, text) = match action {
        CacheAction::Dir => (json!({}), escape(&cache.folder().to_string_lossy()).into_owned()),
        CacheAction::Stats => {
            let entries = cache.entries()?;
            let bytes: u64 = entries.iter().map(|entry| entry.size).sum();
            let text = format!(
                "entries: {}\nsize:    {}\nlimit:   {}",
                entries.len(),
                BinaryBytes(bytes),
                BinaryBytes(cache.limit())
            );
            (json!({ "entries": entries.len(), "bytes": bytes, "limit": cache.limit() }), text)
        }
        CacheAction::List => return Ok(list(&cache.entries()?, out)),
        CacheAction::Prune | CacheAction::Clear => {
            let removed =
                if matches!(action, CacheAction::Clear) { cache.clear()? } else { cache.prune()? };
            let text = format!(
                "entries removed:   {} ({})\nleftovers removed: {}",
                removed.entries,
                BinaryBytes(removed.bytes),
                removed.leftovers
            );
            (
                json!({ "removed": removed.entries, "bytes": removed.bytes, "leftovers": removed.leftovers }),
                text,
            )
        }
    };
    out.into_iter().for_each(|out| out.line(&text));
    Ok(fields)
}

fn list(entries: &[CacheEntry], out: Option<&mut Output>) -> Value {
    let Some(out) = out else {
        let row = |entry: &CacheEntry| {
            let last_used = entry.last_used.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            let origin = json!(Provenance::of(entry));
            json!({
                "key": entry.key, "bytes": entry.size, "last_used": last_used, "label": entry.label(),
                "program": origin["program"], "device": origin["device"],
                "kernels": origin["kernels"], "kernel_count": origin["kernel_count"],
            })
        };
        return json!({ "entries": entries.iter().map(row).collect::<Vec<Value>>() });
    };
    let rows = entries.iter().map(|entry| {
        let age = format!("{} ago", HumanDuration(entry.last_used.elapsed().unwrap_or_default()));
        let label = entry.label().unwrap_or_else(|| "(damaged, or of another release)".to_owned());
        let (program, kernels) = Provenance::of(entry)
            .map(|origin| (origin.program.clone(), first_kernels(&origin)))
            .unwrap_or_default();
        vec![
            plain(&entry.key[..16]),
            plain(BinaryBytes(entry.size)),
            plain(age),
            plain(program),
            plain(kernels),
            plain(label),
        ]
    });
    out.table(
        &[heading(&["key", "size", "last used", "made by", "kernels", "stored for"])]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    );
    Value::Null
}

fn first_kernels(origin: &Provenance) -> String {
    let names: Vec<String> = origin.kernels.iter().map(|name| display_name(name, false)).collect();
    match origin.kernel_count.saturating_sub(names.len()) {
        0 => names.join(", "),
        others => format!("{} and {others} more", names.join(", ")),
    }
}
