//! The committed header must be the one that the source gives.

#[test]
fn the_header_has_not_drifted() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let mut generated = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(root.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut generated);

    let generated = String::from_utf8(generated).unwrap();
    let header = root.join("../../include/spvload.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(header).unwrap() == generated,
        "run UPDATE_HEADER=1 cargo test -p spvload-capi"
    );
}
