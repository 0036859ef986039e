//! Generated kernels must give what the host's C compiler makes of the same text: whole, sliced,
//! linked and under every quirk. `DIFFERENTIAL_SEEDS` makes a run longer.

use std::fmt::Write;
use std::process::Command;

use fastrand::Rng;
use spvload::{Arg, BuildMode, Launch, Loader, LoaderBuilder, Quirk, Source};

use crate::support::compile::{TRANSLATORS, opencl_c};
use crate::support::{Rig, Run, on_each_driver};

const KERNELS: usize = 3;
/// Each kernel runs on one work-item, once with each of these ids.
const IDS: [usize; 3] = [0, 1, 6];

/// Writes functions over `uint a, b` and `ulong w`. All of it is defined in C and in OpenCL C alike.
struct Author {
    random: Rng,
    /// What the function at hand may call, and which `uint`s it may name.
    callees: Vec<String>,
    places: Vec<String>,
    /// The arrays of two `uint`s that it may name.
    arrays: Vec<&'static str>,
}

impl Author {
    fn place(&mut self) -> String {
        self.places[self.random.usize(..self.places.len())].clone()
    }

    fn array(&mut self) -> &'static str {
        self.arrays[self.random.usize(..self.arrays.len())]
    }

    fn expression(&mut self, depth: u32) -> String {
        match self.random.u32(..if depth == 0 { 3 } else { 8 }) {
            0 => format!("{}u", self.random.u32(..1000)),
            1 => self.place(),
            2 => "(uint)(w >> 29)".to_owned(),
            3 => format!("weights[{} % 4]", self.expression(depth - 1)),
            _ => {
                let operator = self.random.choice(["+", "-", "*", "^", "|"]).unwrap();
                format!("({} {operator} {})", self.expression(depth - 1), self.expression(depth - 1))
            }
        }
    }

    fn block(&mut self, depth: u32) -> String {
        (0..self.random.u32(2..4)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        let value = self.expression(2);
        match self.random.u32(..if depth == 0 { 6 } else { 9 }) {
            0 => format!("{} += {value};\n", self.place()),
            1 => format!("w = w * 3 + {value};\n"),
            2 if !self.callees.is_empty() => {
                // Each is called once at most, since some drivers inline everything.
                format!("a = {}({value}, b);\n", self.callees.remove(0))
            }
            // Generic pointers that step back from the end of an array, and that are compared.
            4 => format!(
                "a += last({value} & 1 ? (uint *){} + 2 : (uint *){} + 2);\n",
                self.array(),
                self.array()
            ),
            5 => format!(
                "b += order((uint *){0} + (a & 1), (uint *)({value} & 1 ? {0} + (b & 1) : 0), (uint *){1});\n",
                self.array(),
                self.array()
            ),
            // A generic pointer, into memory of a kind that is only known at run time.
            2 | 3 => format!("stir({value} & 2 ? (uint *)&{} : (uint *)&{});\n", self.place(), self.place()),
            6 => format!(
                "if ({value} & 4) {{\n{}}} else {{\n{}}}\n",
                self.block(depth - 1),
                self.block(depth - 1)
            ),
            7 => format!(
                "\n#pragma nounroll\nfor (uint i = 0, n = {value} % 3; i <= n; i++) {{\nw += a;\n{}}}\n",
                self.block(depth - 1)
            ),
            _ => {
                let labels = ["0", "0x100000000ul", "0x8000000000000001ul"];
                let cases: String = labels
                    .iter()
                    .map(|label| format!("case {label}: {} break;\n", self.statement(depth - 1)))
                    .collect();
                format!(
                    "switch ((w ^ w >> 9) * 0x9E3779B97F4A7C15ul & 0x8000000100000001ul) {{\n{cases}default: b ^= {value};\n}}\n"
                )
            }
        }
    }

    /// One translation unit's statics, and a function that it exports. Both units have statics of
    /// the same names.
    fn unit(&mut self, exported: &str) -> String {
        let [x, y, z] = [0; 3].map(|_| self.random.u32(..100));
        let mut text = format!(
            "static global uint state[2] = {{{x}, {y}}};
            static global uint *global alias = state;
            static constant uint weights[4] = {{{z}, 3, {x}, 7}};
            static NOINLINE void stir(uint *cell) {{ *cell = *cell * {}u + {y}; }}
            static NOINLINE uint last(uint *end) {{ return end[-1] * 3 + (end - 3)[1]; }}
            static NOINLINE uint order(uint *p, uint *q, uint *r) {{ return !q ? 5 + (p == r) : (p < q) + 2 * (uint)(q - p) + 8 * (q == r); }}\n",
            2 * z + 3
        );
        self.places = ["a", "b", "state[0]", "alias[1]"].map(str::to_owned).into();
        for (head, name) in [("static NOINLINE", "inner"), ("static NOINLINE", "outer"), ("", exported)] {
            let body = self.block(1);
            let call = self.callees.pop().map_or("a".to_owned(), |callee| format!("{callee}(a, b)"));
            writeln!(
                text,
                "{head} uint {name}(uint a, uint b) {{\nulong w = a;\n{body}b += (uint)w;\nreturn {call};\n}}"
            )
            .unwrap();
            self.callees.push(name.to_owned());
        }
        text
    }
}

struct Program {
    main: String,
    library: String,
}

impl Program {
    fn new(seed: u64) -> Self {
        let mut author = Author {
            random: Rng::with_seed(seed),
            callees: Vec::new(),
            places: Vec::new(),
            arrays: vec!["state"],
        };
        let library = author.unit("from_library");
        author.callees = vec!["from_library".to_owned()];
        let mut main = format!(
            "uint from_library(uint, uint);\nglobal uint shared_total = 5;\n{}",
            author.unit("from_main")
        );
        author.callees.clear();
        author.places.extend(["shared_total", "scratch[1]", "own[b % 2]"].map(str::to_owned));
        author.arrays.extend(["scratch", "own"]);
        for kernel in 0..KERNELS {
            // The last kernel does not call, so that not all slices are alike.
            let call = if kernel + 1 == KERNELS { "a" } else { "from_main(a, b)" };
            writeln!(
                main,
                "kernel void k{kernel}(global uint *out) {{
                local uint scratch[2];
                uint a = get_global_id(0), b = 9, own[2] = {{1, 2}};
                ulong w = a;
                scratch[0] = 3, scratch[1] = 4;\n{}
                a += last((uint *)own + 2) + last((uint *)scratch + 2) + last((uint *)state + 2);
                b += order(own, (uint *)(a & 1 ? own + 1 : 0), scratch) + order(scratch, (uint *)(b & 1 ? 0 : scratch), own);
                a = {call};
                out[0] = a, out[1] = b + shared_total, out[2] = w ^ w >> 32, out[3] = scratch[1] + own[0] * own[1];\n}}",
                author.block(2)
            )
            .unwrap();
        }
        Self { main, library }
    }

    fn in_one_unit(&self) -> String {
        let statics = ["state", "alias", "weights", "stir", "last", "order", "inner", "outer"];
        statics.iter().fold(self.library.clone(), |text, name| text.replace(name, &format!("library_{name}")))
            + &self.main
    }

    fn results_on_the_host(&self) -> Vec<u32> {
        let prelude = "#include <stdio.h>\ntypedef unsigned uint; typedef unsigned long ulong; uint id;
            #define global\n#define local\n#define kernel\n#define constant const\n#define NOINLINE\n#define get_global_id(axis) id\n";
        let run = |(id, kernel): (usize, usize)| {
            format!("id = {id}, k{kernel}(o), printf(\"%u %u %u %u \", o[0], o[1], o[2], o[3]);")
        };
        let runs: String = launches().map(run).collect();
        std::fs::write(
            "host.c",
            format!("{prelude}{}int main() {{ uint o[4]; {runs} }}", self.in_one_unit()),
        )
        .unwrap();
        let printed = Command::new("sh").args(["-c", "cc -w host.c -o host && ./host"]).exits(0).stdout;
        printed.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }
}

fn launches() -> impl Iterator<Item = (usize, usize)> {
    IDS.into_iter().flat_map(|id| (0..KERNELS).map(move |kernel| (id, kernel)))
}

fn results(rig: &Rig, builder: LoaderBuilder, source: Source) -> Vec<u32> {
    let rig = rig.with(builder);
    let (module, out) = (rig.loader.load(source).unwrap(), rig.buffer(&[0u32; 4]));
    let run = |(id, kernel): (usize, usize)| {
        let launch = Launch::new(&rig.queue, [1]).offset([id]);
        unsafe { module.kernel(&format!("k{kernel}")).unwrap().launch(&launch, &[Arg::buffer(&out)]) }
            .unwrap();
        rig.read::<u32, 4>(&out)
    };
    launches().flat_map(run).collect()
}

fn compare(rig: &Rig, seed: u64, translator: u32, level: &str) {
    let program = Program::new(seed);
    let expected = program.results_on_the_host();
    let compile = |text: &str| {
        opencl_c(&format!("#define NOINLINE __attribute__((noinline))\n{text}"), translator, level)
    };
    let (whole, main, library) =
        (compile(&program.in_one_unit()), compile(&program.main), compile(&program.library));
    let linked = || Source::bytes(main.clone()).link(library.clone());
    let sliced = || Loader::builder().build_mode(BuildMode::Kernel);
    let mut ways: Vec<(String, LoaderBuilder, Source)> = vec![
        ("whole".into(), Loader::builder(), whole.into()),
        ("linked, with its variables exposed".into(), Loader::builder(), linked().expose_variables()),
        ("linked and sliced".into(), sliced(), linked()),
        ("linked and sliced, under all quirks".into(), sliced().quirks("all"), linked()),
    ];
    // Try each quirk alone too. That is cheap, because one that changes nothing gives a cache hit.
    if rig.is_on_first_driver() {
        let rewrites = Quirk::all().iter().filter(|quirk| !quirk.rewrite().starts_with("nothing"));
        ways.extend(
            rewrites.map(|quirk| (quirk.name().into(), Loader::builder().quirks(quirk.name()), linked())),
        );
    }
    for (way, builder, source) in ways {
        println!("seed {seed}, translator {translator}, {level}: {way}");
        assert_eq!(results(rig, builder, source), expected, "{}", program.main);
    }
}

fn compare_at(level: &str, first_seed: u64) {
    let seeds: u64 = std::env::var("DIFFERENTIAL_SEEDS").map_or(1, |count| count.parse().unwrap());
    on_each_driver("", |rig| {
        for translator in TRANSLATORS {
            (0..seeds).for_each(|seed| {
                compare(rig, first_seed + 1000 * u64::from(translator) + seed, translator, level)
            });
        }
    });
}

#[test]
#[ignore = "needs clang and llvm-spirv, versions 15 and 19"]
fn rewrites_keep_the_meaning_of_optimised_kernels() {
    compare_at("-O2", 0);
}

#[test]
#[ignore = "needs clang and llvm-spirv, versions 15 and 19"]
fn rewrites_keep_the_meaning_of_unoptimised_kernels() {
    compare_at("-O0", 500);
}
