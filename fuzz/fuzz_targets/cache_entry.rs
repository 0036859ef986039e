#![no_main]

use spvload::unstable::cache::{Key, decode, encode_head};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Taking the key from the input lets the fuzzer get past that check.
    let key = Key(bytes.get(16..48).and_then(|key| key.try_into().ok()).unwrap_or_default());
    if let Ok(payload) = decode(&key, bytes) {
        assert!(bytes.ends_with(payload));
    }
    let mut entry = [&encode_head(&key, "label", bytes), bytes].concat();
    assert_eq!(decode(&key, &entry), Ok(bytes));
    if let [low, high, flip @ 1..=255, ..] = *bytes {
        let at = usize::from(u16::from_le_bytes([low, high])) % entry.len();
        entry[at] ^= flip;
        assert!(decode(&key, &entry).is_err());
    }
});
