//! The devices that the environment lets a program see.

use spvload::{Error, ErrorKind};

/// The first of these that is set counts, as in ROCm.
const VARIABLES: [&str; 2] = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

/// Keeps the devices whose numbers the variable lists, in its order. The list ends at the first
/// entry that is no device's number, so that `-1` hides them all.
pub fn only_visible<T: Clone>(all: Vec<T>) -> spvload::Result<Vec<T>> {
    let Some((name, list)) = VARIABLES.into_iter().find_map(|name| Some((name, std::env::var(name).ok()?)))
    else {
        return Ok(all);
    };
    let mut numbers: Vec<usize> = Vec::new();
    for number in list
        .split(',')
        .map_while(|entry| entry.trim().parse().ok().filter(|&number: &usize| number < all.len()))
    {
        numbers.extend(Some(number).filter(|number| !numbers.contains(number)));
    }
    if numbers.is_empty() {
        let message =
            format!("{name}={list:?} hides every device; list numbers below {}, or unset it", all.len());
        return Err(Error::new(ErrorKind::NoDevice, message));
    }
    Ok(numbers.into_iter().map(|number| all[number].clone()).collect())
}
