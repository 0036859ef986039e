//! Finds parameters that a compiler widened, by the named instruction that narrows them again.

use rspirv::spirv::Op;

use crate::spirv::{HashMap, Spirv};

/// A function's id, and the position of one of its parameters.
type Place = (u32, usize);

/// An instruction that narrows a parameter to `size` bytes.
struct Conversion {
    place: Place,
    parameter: u32,
    result: u32,
    size: usize,
}

/// An entry point may wrap a function that wraps the kernel.
const MOST_WRAPPERS: usize = 3;

impl Spirv<'_> {
    /// By kernel and position, the bytes that count of each parameter whose narrowed value has the
    /// parameter's name with `suffix`, and perhaps a number.
    pub(super) fn narrowed_parameters(&self, suffix: &[u8]) -> HashMap<(usize, usize), usize> {
        let mut sizes: HashMap<u32, usize> = HashMap::default();
        // A `bool` is masked with 1 before it is narrowed, so that result stands for the parameter too.
        let mut parameters: HashMap<u32, (Place, u32)> = HashMap::default();
        let mut conversions: Vec<Conversion> = Vec::new();
        let mut passed_on: HashMap<Place, Place> = HashMap::default();
        let mut next: Place = (0, 0);
        for instruction in self.instructions() {
            let word = |index: usize| instruction.word(index);
            match instruction.op() {
                Op::TypeBool => sizes.extend([(word(0), 1)]),
                Op::TypeInt if matches!(word(1), 8 | 16) => sizes.extend([(word(0), word(1) as usize / 8)]),
                Op::Function => next = (word(1), 0),
                Op::FunctionParameter => {
                    parameters.insert(word(1), (next, word(1)));
                    next.1 += 1;
                }
                Op::BitwiseAnd if self.index.types.constants.get(&word(3)) == Some(&1) => {
                    parameters.extend(parameters.get(&word(2)).copied().map(|found| (word(1), found)));
                }
                Op::UConvert | Op::INotEqual => {
                    if let (Some(&(place, parameter)), Some(&size)) =
                        (parameters.get(&word(2)), sizes.get(&word(0)))
                    {
                        conversions.push(Conversion { place, parameter, result: word(1), size });
                    }
                }
                Op::FunctionCall => {
                    for (position, value) in instruction.words_from(3).enumerate() {
                        passed_on
                            .extend(parameters.get(&value).map(|&(from, _)| (from, (word(2), position))));
                    }
                }
                _ => {}
            }
        }
        let narrowed = self.named_with(suffix, &conversions);
        let size_of = |start: Place| {
            let places = std::iter::successors(Some(start), |place| passed_on.get(place).copied());
            places.take(MOST_WRAPPERS + 1).find_map(|place| narrowed.get(&place).copied())
        };
        let mut found: HashMap<(usize, usize), usize> = HashMap::default();
        for (index, kernel) in self.kernels().iter().enumerate() {
            for position in 0..kernel.arguments.len() {
                let size = size_of((self.nodes()[kernel.node].id, position));
                found.extend(size.map(|size| ((index, position), size)));
            }
        }
        found
    }

    /// The sizes of those whose result has the name with `suffix`. Only their names are read, since
    /// most of a module can be names.
    fn named_with(&self, suffix: &[u8], conversions: &[Conversion]) -> HashMap<Place, usize> {
        let ids = conversions.iter().flat_map(|found| [found.parameter, found.result]);
        let mut names: HashMap<u32, &[u8]> = ids.map(|id| (id, &[][..])).collect();
        for instruction in self.instructions().filter(|instruction| instruction.opcode == Op::Name as u16) {
            if let Some(name) = names.get_mut(&instruction.word(0)) {
                *name = instruction.terminated_string(1).unwrap_or_default();
            }
        }
        let has_suffix = |found: &&Conversion| {
            let rest = names[&found.result].strip_prefix(names[&found.parameter]);
            rest.and_then(|rest| rest.strip_prefix(suffix))
                .is_some_and(|number| number.iter().all(u8::is_ascii_digit))
        };
        conversions.iter().filter(has_suffix).map(|found| (found.place, found.size)).collect()
    }
}
