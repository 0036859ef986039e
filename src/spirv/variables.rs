//! A module's program-scope variables, as plain data, once they have been moved into memory that
//! the host allocates.

use serde::{Deserialize, Serialize};

/// Code finds the variables through a table with a 64-bit entry for each: its distance in bytes
/// from the table's own start, wrapping around. So the variables may be allocations of their own,
/// or lie behind the table in one buffer whose address the host cannot know.
#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub variables: Vec<HostedVariable>,
    /// For each kernel, whether it uses the table.
    pub users: Vec<bool>,
    pub route: Route,
}

/// How kernels learn where the table is.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// It is a hidden last argument. The module keeps no variable, so its kernels can be built apart.
    #[default]
    Argument,
    /// An added kernel stores its address in one program-scope variable. The other kernels keep
    /// their arguments, so a host can launch them from the `cl_program` by itself.
    Slot,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HostedVariable {
    pub name: String,
    /// Whether the host may ask for it by that name.
    pub is_exposed: bool,
    pub size: usize,
    pub alignment: usize,
    pub initial: Initial,
}

/// A variable's initial value. The bytes that are not listed here are zero.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Initial {
    /// Runs of bytes, each with its offset, in ascending order.
    pub runs: Vec<(usize, Vec<u8>)>,
    pub addresses: Vec<Address>,
}

/// A place in one variable that holds the address of another.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Address {
    pub offset: usize,
    /// The other's position in the table.
    pub variable: usize,
    /// How far into the other it points, wrapping around.
    pub displacement: u64,
}

impl Initial {
    pub(super) fn put(&mut self, offset: usize, bytes: &[u8]) {
        const SMALL_GAP: usize = 4096;
        match self.runs.last_mut() {
            Some((start, run)) if (*start + run.len()..*start + run.len() + SMALL_GAP).contains(&offset) => {
                run.resize(offset - *start, 0);
                run.extend(bytes);
            }
            _ => self.runs.push((offset, bytes.to_vec())),
        }
    }
}
