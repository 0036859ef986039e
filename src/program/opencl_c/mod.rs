//! OpenCL C as an input. Only the driver can compile it, so all that is done here is to find a
//! hash of everything that the compiler will read.

mod directives;
mod sources;

use std::ffi::{CStr, CString};

use super::target::{Target, compiler_variables};
use crate::cache::{Key, KeyBuilder};

pub struct OpenClC {
    pub text: Vec<u8>,
    /// Those that were given to `clCompileProgram`, each after its name.
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub options: Option<CString>,
}

/// PoCL treats no options and empty ones differently, so their keys differ.
fn as_given(options: Option<&CStr>) -> &[u8] {
    options.map_or(&[], CStr::to_bytes_with_nul)
}

impl OpenClC {
    /// The hash of all that a compile reads, if that can be known for certain.
    pub fn fingerprint(&self, target: &Target) -> Option<Key> {
        let mut options = self.options.as_deref().unwrap_or_default().to_str().ok()?.to_owned();
        // A driver adds the values of some variables to every build's options.
        for (name, value) in compiler_variables(target.info()) {
            if ["FLAGS", "OPTIONS"].iter().any(|word| name.to_string_lossy().to_uppercase().contains(word)) {
                options = format!("{options} {}", value.to_str()?);
            }
        }
        sources::fingerprint(&self.text, &options, &self.headers)
            .inspect_err(|why| log::info!("an OpenCL C program is not cached, because {why}"))
            .map(|key| KeyBuilder::default().field(key.0).field(as_given(self.options.as_deref())).finish())
            .ok()
    }
}

pub(super) fn fingerprint_of_link(objects: &[Key], options: Option<&CStr>) -> Key {
    let start = KeyBuilder::default().field("link").field(as_given(options));
    objects.iter().fold(start, |key, object| key.field(object.0)).finish()
}
