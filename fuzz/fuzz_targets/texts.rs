#![no_main]

use spvload::unstable::program::{OpenClC, Profile, Reading};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(profile) = Profile::parse(&text) {
        let written = Profile::text_of(&profile.device);
        assert!(!written.replace('\n', "").contains(char::is_control));
    }
    // A baseline is these lines, each read by serde_json.
    let lines = spvload::unstable::text::edited_lines(&text, "spvload baseline", "");
    assert!(lines.into_iter().flatten().all(|(line, number)| !line.is_empty() && number > 1));

    let _ = Profile::from_clinfo(&text);

    let source = OpenClC { text: bytes.to_vec(), headers: Vec::new(), options: None };
    let _ = Reading::of(&source, b"", false);
});
