#![no_main]

use spvload::Source;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut reported = false;
    spvload::unstable::survey(Source::bytes(bytes), |_, found| {
        reported = true;
        assert!(found.err().is_none_or(|error| !error.to_string().contains(char::is_control)));
    });
    assert!(reported);
    // In memory, something follows the input.
    let _ = spvload::unstable::program::image_length(&|offset, buffer| {
        let rest = bytes.get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer.fill(if offset < 1 << 16 { 0xFF } else { 0 });
        buffer[..count].copy_from_slice(&rest[..count]);
    });
});
