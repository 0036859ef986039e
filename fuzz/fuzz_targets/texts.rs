#![no_main]

use spvload::unstable::program::Profile;

#[path = "../../src/program/opencl_c/directives.rs"]
mod directives;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(profile) = Profile::parse(&text) {
        let written = Profile::text_of(&profile.device);
        assert!(!written.replace('\n', "").contains(char::is_control));
    }
    // A baseline is these lines, each read by serde_json.
    let lines = spvload::unstable::text::edited_lines(&text, "spvload baseline", "");
    assert!(lines.into_iter().flatten().all(|(line, number)| !line.is_empty() && number > 1));

    if let Ok(spliced) = directives::splice(bytes) {
        assert!(directives::includes(&spliced).into_iter().flatten().all(|name| !name.contains(&b'\n')));
        let _ = directives::check_macros([&spliced[..]].into_iter());
    }
});
