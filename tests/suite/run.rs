//! `spvload run` as a stand-in for its program: statuses, signals and job control.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use crate::support::{Run, SPVLOAD, Sandbox, wait_until};

#[test]
fn run_ends_as_its_program_does() {
    let sandbox = Sandbox::new("none");
    let run = |script: &str| {
        let mut command = sandbox.spvload("run -- sh -c");
        command.arg(script);
        command
    };
    run("exit 42").exits(42).says("sh never used the layer");
    run("exit 127").exits(127).says("sh never used the layer");
    for signal in [libc::SIGSEGV, libc::SIGPIPE, libc::SIGKILL] {
        assert_eq!(run(&format!("kill -{signal} $$")).output().unwrap().status.signal(), Some(signal));
    }
    let absent =
        sandbox.spvload("run -- no-such-program").exits(127).says("no-such-program cannot be started");
    assert!(!absent.stderr.contains("never used"));
    run("true").env("SPVLOAD_CACHE_SIZE", "lots").exits(125).says("SPVLOAD_CACHE_SIZE");

    sandbox.write("bare", "exit 9");
    run("chmod +x bare").exits(0);
    sandbox.spvload("run -- ./bare").exits(9);
    let mut ignoring = sandbox.command("timeout");
    ignoring.args([
        "-sKILL",
        "60",
        "env",
        "--ignore-signal=CHLD",
        SPVLOAD,
        "run",
        "--",
        "sh",
        "-c",
        "sleep 0.2; exit 3",
    ]);
    ignoring.exits(3);
}

#[test]
fn run_passes_signals_on_and_leaves_no_program_behind() {
    for (signal, status, output) in
        [(libc::SIGTERM, Some(7), "caught\n"), (libc::SIGPWR, Some(7), "caught\n"), (libc::SIGKILL, None, "")]
    {
        let sandbox = Sandbox::new("none");
        let script = format!(
            "trap 'echo caught; exit 7' {} {}; touch ready; for step in $(seq 600); do sleep 0.05; done; echo left",
            libc::SIGTERM,
            libc::SIGPWR
        );
        let child = sandbox
            .spvload("run -- sh -c")
            .arg(script)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until(|| sandbox.path("ready").exists());
        unsafe { libc::kill(child.id() as i32, signal) };
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), &ended.stdout[..]), (status, output.as_bytes()));
    }
}

#[test]
fn run_stops_and_goes_on_with_its_program() {
    let sandbox = Sandbox::new("none");
    let mut command = sandbox.spvload("run -- sh -c");
    // A group of its own, with a parent outside it, is what a shell gives a job.
    let mut child =
        command.arg("kill -TSTP $$; exit 5").process_group(0).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap().contains(") T "));
    unsafe { libc::kill(child.id() as i32, libc::SIGCONT) };
    assert_eq!(child.wait().unwrap().code(), Some(5));
}
