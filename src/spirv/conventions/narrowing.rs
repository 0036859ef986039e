//! Finds parameters that a compiler widened, by the named instruction that narrows them again.

use rspirv::spirv::Op;

use crate::spirv::{HashMap, Spirv};

/// A function's id, and the position of one of its parameters.
type Place = (u32, usize);

/// An entry point may wrap a function that wraps the kernel.
const MOST_WRAPPERS: usize = 3;

impl Spirv<'_> {
    /// By kernel and position, the bytes that count of each parameter whose narrowed value has the
    /// parameter's name with `suffix`, and perhaps a number.
    pub(super) fn narrowed_parameters(&self, suffix: &[u8]) -> HashMap<(usize, usize), usize> {
        let mut names: HashMap<u32, &[u8]> = HashMap::default();
        let mut sizes: HashMap<u32, usize> = HashMap::default();
        // A `bool` is masked with 1 before it is narrowed, so that result stands for the parameter too.
        let mut parameters: HashMap<u32, (Place, u32)> = HashMap::default();
        let mut narrowed: HashMap<Place, usize> = HashMap::default();
        let mut passed_on: HashMap<Place, Place> = HashMap::default();
        let mut next: Place = (0, 0);
        for instruction in self.instructions() {
            let word = |index: usize| instruction.word(index);
            match instruction.op() {
                Op::Name => names.extend(instruction.terminated_string(1).ok().map(|name| (word(0), name))),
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
                    let Some(&(place, id)) = parameters.get(&word(2)) else { continue };
                    let name = |id: u32| names.get(&id).copied().unwrap_or_default();
                    let number =
                        name(word(1)).strip_prefix(name(id)).and_then(|rest| rest.strip_prefix(suffix));
                    if number.is_some_and(|number| number.iter().all(u8::is_ascii_digit)) {
                        narrowed.extend(sizes.get(&word(0)).map(|&size| (place, size)));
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
}
