#![no_main]

use spvload::spirv::Spirv;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = Spirv::parse(bytes) else { return };
    module.kernel_capabilities();
    let Ok(slices) = spvload::unstable::program::slices(&module) else { return };
    // The loader finds a kernel in its slice by position, so each must be in exactly one.
    let mut sliced: Vec<&str> =
        slices.iter().flat_map(|slice| slice.kernels()).map(|kernel| kernel.name()).collect();
    let mut whole: Vec<&str> = module.kernels().iter().map(|kernel| kernel.name()).collect();
    sliced.sort_unstable();
    whole.sort_unstable();
    assert_eq!(sliced, whole);
});
