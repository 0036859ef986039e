#![no_main]

use spvload::spirv::Spirv;
use spvload::{Loader, Source};

const LIBRARY: &[u8] = include_bytes!("../../spirv/fixtures/library.spv");
const USER: &[u8] = include_bytes!("../../spirv/fixtures/imports.spv");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = Spirv::parse(bytes) else { return };
    if let Ok(Some(rewritten)) = spvload::unstable::program::rewrite_alone(&module, |_| true) {
        assert_eq!(rewritten.kernels().len(), module.kernels().len());
    }
    let loader = Loader::builder().cache_dir("").build().unwrap();
    let sources = [
        Source::bytes(bytes).expose_variables(),
        Source::bytes(bytes).link(LIBRARY),
        Source::bytes(USER).link(bytes),
        Source::bytes(bytes).link(bytes),
    ];
    for loaded in sources.into_iter().filter_map(|source| loader.load(source).ok()) {
        for kernel in loaded.kernels().unwrap() {
            kernel.arguments().unwrap();
        }
    }
});
