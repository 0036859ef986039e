#![no_main]

use spvload::internal::{decode_entry, encode_entry};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Taking the key from the input lets the fuzzer get past that check.
    let key: [u8; 32] = bytes.get(16..48).and_then(|key| key.try_into().ok()).unwrap_or_default();
    if let Some(payload) = decode_entry(key, bytes) {
        assert!(bytes.ends_with(payload));
    }
    let mut entry = encode_entry(key, "label", bytes);
    assert_eq!(decode_entry(key, &entry), Some(bytes));
    if let [low, high, flip @ 1..=255, ..] = *bytes {
        let at = usize::from(u16::from_le_bytes([low, high])) % entry.len();
        entry[at] ^= flip;
        assert_eq!(decode_entry(key, &entry), None);
    }
});
