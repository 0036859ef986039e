//! Library modules, and the built-in device library.

use spvload::spirv::Spirv;
use spvload::{Arg, Cause, Launch, Loader, Source};

use crate::support::generate::call_chain;
use crate::support::{
    Rig, Run, Sandbox, assert_has, bytes, files_in, first_driver, fixture, layer, objection_to,
    on_drivers_with_wide_subgroups, on_each_driver,
};

fn linked(module: &str, libraries: &[&str]) -> Source {
    libraries
        .iter()
        .fold(Source::file(fixture(module)), |source, library| source.link(Source::file(fixture(library))))
}

#[test]
fn a_library_defines_functions_and_variables() {
    on_each_driver("", |rig| {
        let module =
            rig.loader.load(linked("broken", &["imports", "library", "library", "unusual"])).unwrap();
        assert_eq!(objection_to(module.spirv().unwrap()), None);
        assert_eq!(rig.run::<f32, 3>(&module.kernel("k_bad").unwrap(), 3, &[]).unwrap(), [1.0, 1.5, 2.0]);
        assert_eq!(rig.number(&module, "biased"), 42);
        let io = rig.buffer(&[3, 10, 0]);
        rig.launch(&module.kernel("measure").unwrap(), 1, &[Arg::buffer(&io)]).unwrap();
        assert_eq!(rig.read(&io), [3, 10, 7]);
        let log = String::from_utf8(module.log(&rig.device).unwrap()).unwrap();
        assert_has(&log, "library.spv: resolved _Z4dampf");
        assert_has(&log, "kept the first definition of bias");
    });
}

#[test]
fn a_library_may_import_from_the_module() {
    on_each_driver("", |rig| {
        let module = rig.loader.load(linked("library", &["imports"])).unwrap();
        assert_eq!(objection_to(module.spirv().unwrap()), None);
        assert_eq!(rig.number(&module, "biased"), 42);
    });
}

#[test]
fn verification_and_blame_cover_the_linked_result() {
    on_each_driver("mali", |rig| {
        let error = rig.loader.load(linked("basic", &["broken"])).unwrap().build(&rig.device).unwrap_err();
        assert_has(&error, "left out 1 of 6 kernels");
        assert_has(&error, "k_bad → advance(float) → damp(float)");
    });
}

#[test]
fn a_library_that_does_not_fit_fails_the_link() {
    let loader = Loader::new().unwrap();
    let cases = [
        (linked("broken", &["basic32"]), "32-bit pointers"),
        (
            Source::bytes(call_chain("k", 1, Some("_Z4dampf"))).link(bytes("library")),
            "declared with one type and defined with another",
        ),
        (
            Source::bytes(call_chain("k", 1, Some("bias"))).link(bytes("library")),
            "a function in one and a variable in the other",
        ),
    ];
    for (source, cause) in cases {
        let error = loader.load(source).unwrap_err();
        assert_eq!(error.diagnosis().unwrap().cause(), Cause::LinkFailed);
        assert_has(error, cause);
    }
}

#[test]
fn the_command_links_too() {
    let sandbox = Sandbox::new(&first_driver());
    sandbox.spvload("verify --static --link @library @broken @imports").exits(0);
    assert_has(
        &sandbox.spvload("verify --json --link @library @broken").exits(0).json()["modules"][0]["devices"][0]
            ["log"],
        "resolved _Z4dampf",
    );
    sandbox.spvload("verify --link absent @broken").exits(2);
}

const ITEMS: usize = 8192;

fn contend<T: Copy + Default + From<i16> + Into<f64>>(rig: &Rig, module: &spvload::Module, kernel: &str) {
    let (cells, tickets) = (rig.buffer(&[T::from(0); 4]), rig.buffer(&[T::from(0); ITEMS]));
    let launch = Launch::new(&rig.queue, [ITEMS]).local([8]);
    unsafe { module.kernel(kernel).unwrap().launch(&launch, &[Arg::buffer(&cells), Arg::buffer(&tickets)]) }
        .unwrap();
    assert_eq!(rig.read::<T, 4>(&cells).map(Into::into), [8192.0, -8191.0, 8191.0, 16384.0], "{kernel}");
    let mut tickets = rig.read::<T, ITEMS>(&tickets).map(|ticket| ticket.into() as usize);
    tickets.sort_unstable();
    assert!(tickets.into_iter().eq(0..ITEMS), "{kernel}: two work-items saw the same old value");
}

#[test]
fn atomics_are_right_under_contention_natively_and_by_swapping() {
    on_each_driver("", |rig| {
        for (faults, native) in [("", true), ("no-extension=cl_ext_float_atomics", false)] {
            if native && rig.is_rusticl() {
                continue;
            }
            std::fs::create_dir(format!("{native}")).unwrap();
            layer::set(&format!("{faults},dump={native}"));
            let rig = rig.fresh();
            let module = rig.load("device_library");
            for scope in ["", "_system"] {
                contend::<f32>(&rig, &module, &format!("contend{scope}_f32"));
                contend::<f64>(&rig, &module, &format!("contend{scope}_f64"));
            }
            let built =
                Spirv::parse(std::fs::read(&files_in(native.to_string().as_ref())[0]).unwrap()).unwrap();
            assert_eq!(built.capabilities().contains(&"AtomicFloat32AddEXT".to_owned()), native);
            assert_eq!(objection_to(&built), None);
        }
    });
}

pub fn assert_votes(rig: &Rig) {
    let out = rig.buffer(&[0u64; 128]);
    unsafe {
        rig.kernel("warp", "vote").launch(&Launch::new(&rig.queue, [128]).local([64]), &[Arg::buffer(&out)])
    }
    .unwrap();
    let expected = std::array::from_fn(|item| {
        (0..64).filter(|lane| (item / 64 * 64 + lane) % 3 == 0).map(|lane| 1 << lane).sum::<u64>()
    });
    assert_eq!(rig.read::<u64, 128>(&out), expected);
}

#[test]
fn the_ballot_has_a_bit_for_each_lane() {
    on_drivers_with_wide_subgroups(assert_votes);
}

#[test]
fn a_module_that_needs_nothing_reaches_the_driver_unchanged() {
    on_each_driver("dump=.", |rig| {
        let module = crate::support::generate::one_off(1);
        rig.loader.load(&module).unwrap().build(&rig.device).unwrap();
        let name = format!("{}.spv", spvload::unstable::text::hex(Spirv::parse(&module).unwrap().sha256()));
        assert_eq!(std::fs::read(name).unwrap(), module);
    });
}
