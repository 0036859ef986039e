#![no_main]

use spvload::spirv::Spirv;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = Spirv::parse(bytes) else { return };
    for (index, kernel) in module.kernels().iter().enumerate() {
        assert_eq!(module.kernel_index(kernel.name()), Some(index));
        assert!(kernel.arguments().iter().all(|argument| argument.alignment().is_power_of_two()));
        module.uses(kernel.name());
    }
    for line in module.imports().iter().flat_map(|import| import.explain(false)) {
        assert!(!line.contains(char::is_control));
    }
    assert!(!module.disassemble().contains('\x1b'));
    assert_eq!(Spirv::parse(module.bytes()).unwrap().bytes(), module.bytes());
});
