//! Seeded HIP kernels with no undefined behaviour and no races, written in `tests/hip/generated/common.h`.
//!
//! A thread computes on the numbers `a`, `b` and `c`. `u` is the same in all threads of a block. In a
//! program with warp functions, `mask` always has the lanes that took the same path.

use std::ops::Range;

use fastrand::Rng;

const TYPES: [&str; 8] =
    ["int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"];
const PARAMETERS: &str =
    "u64 &a, u64 &b, u64 &c, u64 &u, unsigned t, unsigned n, unsigned mask, u64 *shared, u64 *cells";

/// Where a statement stands.
#[derive(Clone, Copy)]
struct Place {
    depth: u32,
    /// Whether all threads that have not returned get here together, so that a barrier is allowed.
    is_uniform: bool,
    /// How a thread leaves the kernel from here.
    exit: &'static str,
}

struct Writer {
    random: Rng,
    seed: u64,
    has_warps: bool,
    functions: Vec<String>,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn number(&mut self) -> &'static str {
        self.pick(&["a", "b", "c"])
    }

    fn value(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.pick(&["a", "b", "c", "a", "b", "c", "u", "u64(t)", "77ull", "~0ull"]).to_owned();
        }
        let (x, y, ty) = (self.value(depth - 1), self.value(depth - 1), self.pick(&TYPES));
        match self.random.u32(..7) {
            0 | 1 => format!("u64({ty}({x} {} {y}))", self.pick(&["+", "-", "*", "^", "&", "|"])),
            2 => format!("{}<{ty}>({x}, {y})", self.pick(&["quotient", "rest"])),
            3 => format!("u64({ty}({x}) >> {y} % (8 * sizeof({ty})))"),
            4 => format!("({ty}({x}) < {ty}({y}) ? {x} : {y} << {x} % 64)"),
            _ => format!(
                "odd<{}, {}>({x}, {y}, {})",
                self.random.u32(2..=128),
                self.random.u32(..12),
                self.number()
            ),
        }
    }

    fn condition(&mut self) -> String {
        match self.random.u32(..3) {
            0 => format!("t % {} < {}", self.random.u32(2..70), self.random.u32(1..20)),
            _ => format!("({} >> {}) % {} == 0", self.number(), self.random.u32(..20), self.random.u32(2..5)),
        }
    }

    fn block(&mut self, place: Place) -> String {
        let count = if place.depth == 0 { self.random.u32(3..7) } else { self.random.u32(1..3) };
        (0..count).map(|_| self.statement(place) + "\n").collect()
    }

    fn statement(&mut self, place: Place) -> String {
        match self.random.u32(..12) {
            0..=3 if place.depth < 3 => self.branch_or_loop(place),
            4 | 5 if place.is_uniform => self.barrier(),
            6 | 7 if self.has_warps => self.warp_function(),
            8 => format!("if (({} + t) % {} == 0) {};", self.number(), self.random.u32(3..9), place.exit),
            _ => self.computation(),
        }
    }

    fn computation(&mut self) -> String {
        let (to, x, y) = (self.number(), self.number(), self.value(1));
        match self.random.u32(..9) {
            0 => {
                let (ty, term) = (self.pick(&["int", "unsigned", "long long"]), self.pick(&["i", "i * i", "i * i * i + 3"]));
                format!("{{ {ty} sum = 0, end = {x} % 60; for ({ty} i = 0; i < end; i++) sum += {term}; {to} += sum; }}")
            }
            1 => format!("switch ({x} % 8) {{ case 1: case 4: case 6: break; case 2: {to} += {y}; case 3: {to} ^= {x} >> 3; break; default: {to} += quotient<int>({x}, {y}); }}"),
            2 => format!(
                "{{ u64 own[3] = {{a, b, c}}; const u64 *ends[4] = {{own + 3, shared + THREADS + 3, cells + CELLS, nullptr}};
                {to} += before(ends[{x} % 4], 1 + {y} % 3) + (ends[{y} % 4] == own + 3); }}"
            ),
            3 => format!(
                "{{ Record r = {{{{uint8_t(a), uint16_t(b)}}, c % (1ull << 40), int(a % 32) - 16, {{1, 2, 3}}}}, s = turned(r, {y});
                {to} += s.three.low + s.three.high * 3 + s.list[{x} % 3] + r.list[0] + s.wide; }}"
            ),
            4 => match self.random.usize(..5) {
                3 => format!("add_narrow((uint8_t *)(cells + 2) + {x} % 8, uint8_t({y}));"),
                4 => format!("add_narrow((uint16_t *)(cells + 3) + {x} % 4, uint16_t({y}));"),
                kind => format!("atomic{}((unsigned *)cells + {kind}, unsigned({y}));", ["Add", "Max", "Xor"][kind]),
            },
            _ => format!("{to} += {};", self.value(2)),
        }
    }

    fn barrier(&mut self) -> String {
        let (to, x) = (self.number(), self.number());
        match self.random.u32(..4) {
            0 => format!("{to} += __syncthreads_count({});", self.condition()),
            _ => format!(
                "__syncthreads(); shared[t] = {x}; __syncthreads(); {to} += shared[{} % n];",
                self.value(1)
            ),
        }
    }

    fn warp_function(&mut self) -> String {
        let (to, x) = (self.number(), self.number());
        match self.random.u32(..6) {
            0 => format!("{to} += __ballot_sync(mask, {});", self.condition()),
            1 => format!("{to} += __{}_sync(mask, {}) != 0;", self.pick(&["any", "all"]), self.condition()),
            2 => "__syncwarp(mask);".to_owned(),
            _ => {
                let ty = self.pick(&["unsigned", "u64", "int"]);
                format!(
                    "{{ int lane = lane_from(__ballot_sync(mask, true), {}); {to} += __shfl_sync(mask, ({ty}){x}, lane); }}",
                    self.number()
                )
            }
        }
    }

    fn branch_or_loop(&mut self, place: Place) -> String {
        let together = Place { depth: place.depth + 1, ..place };
        let apart = Place { is_uniform: false, ..together };
        let vote = if self.has_warps { "__ballot_sync(outer, is_taken)" } else { "0" };
        match self.random.u32(..6) {
            0 if place.is_uniform => format!("u = u * 5 + 1; if (u >> 9 & 1) {{\n{}}} else {{\n{}}}", self.block(together), self.block(together)),
            1 | 2 if place.is_uniform => format!("for (int i = 0, end = 1 + u % 3; i < end; i++) {{\n{}}}", self.block(together)),
            3 => {
                let body = self.block(Place { exit: "return true", ..together });
                let name = format!("leaves_{}_{}", self.seed, self.functions.len());
                self.functions.push(format!("static __device__ {} bool {name}({PARAMETERS}) {{\n{body}return false;\n}}\n", ["", "NOINLINE"][self.random.usize(..2)]));
                format!("if ({name}(a, b, c, u, t, n, mask, shared, cells)) {};", place.exit)
            }
            4 => format!(
                "{{ unsigned outer = mask; for (int left = {} % 4;; left--) {{ bool is_taken = left > 0; outer = {vote}; if (!is_taken) break;
                unsigned mask = outer;\n{}}} }}",
                self.number(),
                self.block(apart)
            ),
            _ => format!(
                "{{ bool is_taken = {}; unsigned outer = mask, taken = {vote};
                if (is_taken) {{ unsigned mask = taken;\n{}}} else {{ unsigned mask = outer & ~taken;\n{}}} }}",
                self.condition(),
                self.block(apart),
                self.block(apart)
            ),
        }
    }

    /// The kernel, and the line that runs it.
    fn program(seed: u64) -> (String, String) {
        let mut random = Rng::with_seed(seed);
        let (width, height) =
            [(1, 1), (20, 1), (32, 1), (64, 1), (77, 1), (96, 1), (8, 8), (12, 5)][random.usize(..8)];
        let mut writer = Self { has_warps: random.bool(), random, seed, functions: Vec::new() };
        let body =
            writer.block(Place { depth: 0, is_uniform: true, exit: "return void(*out = a ^ b * 3 ^ c * 5)" });
        let kernel = format!(
            "{}__global__ void program_{seed}(u64 *words, u64 input) {{
            __shared__ u64 shared[THREADS + 3];
            unsigned n = blockDim.x * blockDim.y, t = threadIdx.y * blockDim.x + threadIdx.x, mask = ~0u;
            if (t / 32 == n / 32) mask = (1u << n % 32) - 1;
            u64 *cells = words + blockIdx.x * (THREADS + CELLS) + THREADS, *out = cells - THREADS + t;
            u64 u = input + blockIdx.x, a = u * (t + 1), b = a * a + t, c = b ^ a >> 17;
            shared[t] = t;
            if (t == 0) for (int i = 1; i <= 3; i++) shared[THREADS + 3 - i] = 10 * i, cells[CELLS - i] = 100 * i;
            __syncthreads();
            {body}*out = a + b * 3 + c * 5;\n}}\n",
            writer.functions.concat()
        );
        (kernel, format!("report({seed}, program_{seed}, {width}, {height});\n"))
    }
}

/// One source file with a kernel for each seed. It prints a line for each.
pub fn source_of(seeds: Range<u64>) -> String {
    let (kernels, runs): (String, String) = seeds.map(Writer::program).unzip();
    format!("#include \"common.h\"\n{kernels}int main() {{\n{runs}}}\n")
}
