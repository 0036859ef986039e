//! Uses a module with an unresolved import twice, and shows that the failure is remembered.

use spvload::{ErrorKind, Loader, Source};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let loader = Loader::new()?;
    let device = loader.default_device()?;
    let module =
        loader.load(Source::bytes(include_bytes!("../spirv/fixtures/broken.spv")).named("broken.spv"))?;

    let Err(first) = module.kernel("k_bad")?.build(device) else {
        return Err("the broken module was not caught".into());
    };
    println!("{first}");

    // The healthy kernels fail too, at once, with the same diagnosis.
    match module.kernel("k_ok")?.build(device) {
        Err(again) if again.kind() == ErrorKind::SharedObjectInitFailed => {
            println!("k_ok gives {} too. Builds so far: {}", again.kind(), loader.counters().builds);
            Ok(())
        }
        _ => Err("the failure was not remembered".into()),
    }
}
