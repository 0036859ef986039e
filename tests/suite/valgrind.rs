//! The C libraries under valgrind. The driver's own leaks are suppressed.

use std::path::Path;

use crate::support::{Run, Sandbox, root};
use crate::{embedding, hip};

fn is_clean(sandbox: &Sandbox, program: &Path, case: &str) {
    let mut valgrind = sandbox.command("valgrind");
    valgrind
        .args(["-q", "--error-exitcode=9", "--num-callers=40", "--leak-check=full"])
        .args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"])
        .arg(format!("--suppressions={}", root().join("tests/programs/driver.supp").display()));
    valgrind.arg(program).arg(case).exits(0).says("done");
}

#[test]
#[ignore = "needs valgrind"]
fn the_c_library_is_clean() {
    is_clean(&embedding::furnish(Sandbox::new("intel")), &embedding::C_API, "short_cases");
}

#[test]
#[ignore = "needs valgrind, clang 19 and llvm-spirv"]
fn the_hip_library_is_clean() {
    let sandbox = hip::with_plugins(Sandbox::new("intel"));
    for (program, case) in [("modules", "everything"), ("runtime", "memory_and_faults")] {
        // The driver's compiler is very slow under valgrind, and the C library's test covers a build.
        hip::case(&sandbox, program, case, "").exits(0);
        is_clean(&sandbox, &hip::program(program), case);
    }
}
